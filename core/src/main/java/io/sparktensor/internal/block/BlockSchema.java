package io.sparktensor.internal.block;

import io.sparktensor.DType;
import io.sparktensor.internal.column.ColumnType;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The columns that some blocks share: the user's, and then the metadata columns. */
public final class BlockSchema {
  private final RowCodec codec;
  private final List<MetadataColumn> metadataColumns;
  private final List<ColumnLayout> layouts = new ArrayList<>();
  private final Map<String, Integer> indices = new HashMap<>();

  public BlockSchema(RowCodec codec, List<MetadataColumn> metadataColumns) {
    this.codec = codec;
    this.metadataColumns = metadataColumns;
    for (ColumnType column : codec.columns()) {
      indices.put(column.name(), layouts.size());
      layouts.add(
          column.isTensor()
              ? ColumnLayout.tensors(column.name(), column.isRagged())
              : codec.layout(layouts.size()));
    }
    metadataColumns.forEach(
        column -> layouts.add(ColumnLayout.numbers(column.columnName(), DType.INT64)));
  }

  private BlockSchema(BlockSchema original) {
    this.codec = original.codec;
    this.metadataColumns = List.of();
    indices.putAll(original.indices);
    layouts.addAll(original.layouts.subList(0, codec.columns().size()));
  }

  /** Returns a schema of the user's columns alone, whose blocks can be built from this one's. */
  public BlockSchema withoutMetadata() {
    return new BlockSchema(this);
  }

  public RowCodec codec() {
    return codec;
  }

  public List<ColumnType> columns() {
    return codec.columns();
  }

  public List<MetadataColumn> metadataColumns() {
    return metadataColumns;
  }

  public int indexOf(String column) {
    return indices.getOrDefault(column, -1);
  }

  int indexOf(MetadataColumn column) {
    return columns().size() + metadataColumns.indexOf(column);
  }

  /** Returns the layouts of a block with no rows. */
  List<ColumnLayout> layouts() {
    return layouts;
  }
}
