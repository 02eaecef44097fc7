package io.sparktensor.internal.block;

import io.sparktensor.DType;
import io.sparktensor.internal.column.ColumnType;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The columns that the blocks of one load have: the user's, and then the marks. */
public final class BlockSchema {
  private final RowCodec codec;
  private final List<MetadataColumn> marks;
  private final List<ColumnLayout> layouts = new ArrayList<>();
  private final Map<String, Integer> indices = new HashMap<>();

  public BlockSchema(RowCodec codec, List<MetadataColumn> marks) {
    this.codec = codec;
    this.marks = marks;
    for (ColumnType column : codec.columns()) {
      indices.put(column.name(), layouts.size());
      layouts.add(
          column.isTensor()
              ? ColumnLayout.tensors(column.name(), column.isRagged())
              : codec.layout(layouts.size()));
    }
    marks.forEach(mark -> layouts.add(ColumnLayout.numbers(mark.columnName(), DType.INT64)));
  }

  private BlockSchema(BlockSchema marked) {
    this.codec = marked.codec;
    this.marks = List.of();
    indices.putAll(marked.indices);
    layouts.addAll(marked.layouts.subList(0, codec.columns().size()));
  }

  /** Returns a schema for blocks that can be built from this one's. */
  public BlockSchema withoutMarks() {
    return new BlockSchema(this);
  }

  public RowCodec codec() {
    return codec;
  }

  public List<ColumnType> columns() {
    return codec.columns();
  }

  public List<MetadataColumn> marks() {
    return marks;
  }

  public int indexOf(String column) {
    return indices.getOrDefault(column, -1);
  }

  int indexOf(MetadataColumn mark) {
    return columns().size() + marks.indexOf(mark);
  }

  /** Returns those of a block with no rows. */
  List<ColumnLayout> layouts() {
    return layouts;
  }
}
