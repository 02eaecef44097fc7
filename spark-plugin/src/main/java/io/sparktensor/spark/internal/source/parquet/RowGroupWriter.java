package io.sparktensor.spark.internal.source.parquet;

import static java.util.Objects.requireNonNull;

import io.sparktensor.internal.block.BlockColumn;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.HeapGuard;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.udt.internal.TensorFields;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.parquet.column.ColumnDescriptor;
import org.apache.parquet.column.ColumnWriteStore;
import org.apache.parquet.column.ColumnWriter;
import org.apache.parquet.column.ParquetProperties;
import org.apache.parquet.hadoop.ColumnChunkPageWriteStore;
import org.apache.parquet.hadoop.ParquetFileWriter;
import org.apache.parquet.io.api.Binary;
import org.apache.parquet.schema.MessageType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.types.UserDefinedType;
import org.jspecify.annotations.Nullable;

/**
 * Encodes the columns of blocks as one row group, in memory. Tensors with no dictionary go to
 * {@link CellPages}, and all other values to Parquet's own column writers.
 */
final class RowGroupWriter {
  private final ColumnChunkPageWriteStore pages;
  private final ColumnWriteStore store;
  private final Map<Integer, CellPages> cells = new LinkedHashMap<>();
  private final Encoded[] encoded;
  private long rows;

  /** Writes a value that is not null, at a definition level. */
  private interface Value {
    void write(BlockColumn from, int row, ColumnWriter to, int level);
  }

  private record Encoded(int index, Value value, ColumnWriter writer, int level) {}

  RowGroupWriter(
      StructType table,
      MessageType schema,
      ParquetProperties settings,
      ColumnChunkPageWriteStore pages) {
    this.pages = pages;
    List<ColumnDescriptor> columns = schema.getColumns();
    List<Integer> others = new ArrayList<>();
    for (int i = 0; i < columns.size(); i++) {
      ColumnDescriptor column = columns.get(i);
      if (TensorFields.kind(table.apply(i).dataType()) == null
          || settings.isDictionaryEnabled(column)) {
        others.add(i);
      } else {
        cells.put(i, new CellPages(column, settings, pages.getPageWriter(column)));
      }
    }
    this.store =
        settings.newColumnWriteStore(
            new MessageType(schema.getName(), others.stream().map(schema::getType).toList()),
            pages);
    this.encoded = new Encoded[others.size()];
    for (int at = 0; at < encoded.length; at++) {
      int i = others.get(at);
      encoded[at] =
          new Encoded(
              i,
              requireNonNull(value(table.apply(i).dataType())),
              store.getColumnWriter(columns.get(i)),
              columns.get(i).getMaxDefinitionLevel());
    }
  }

  /** Returns whether Spark stores a type as a block does, whatever its settings. */
  static boolean takes(DataType type) {
    return value(type) != null;
  }

  private static @Nullable Value value(DataType type) {
    if (TensorFields.kind(type) != null) {
      RowPointer pointer = new RowPointer();
      return (from, row, to, level) -> {
        from.locate(row, pointer);
        HeapGuard.checkCarries("A cell", (long) pointer.size * pointer.dtype.bytes());
        to.write(Binary.fromConstantByteArray(Cells.encode(pointer.view())), 0, level);
      };
    }
    if (type.equals(DataTypes.StringType) || type.equals(DataTypes.BinaryType)) {
      return (from, row, to, level) ->
          to.write(Binary.fromConstantByteArray(from.bytesOf(row)), 0, level);
    }
    return switch (type instanceof UserDefinedType<?> ? "" : type.typeName()) {
      case "boolean" -> (from, row, to, level) -> to.write(from.data().get(row) != 0, 0, level);
      case "byte" -> (from, row, to, level) -> to.write((int) from.data().get(row), 0, level);
      case "short" ->
          (from, row, to, level) -> to.write((int) from.data().getShort(from.start(row)), 0, level);
      case "integer" ->
          (from, row, to, level) -> to.write(from.data().getInt(from.start(row)), 0, level);
      case "long" ->
          (from, row, to, level) -> to.write(from.data().getLong(from.start(row)), 0, level);
      case "float" ->
          (from, row, to, level) -> to.write(from.data().getFloat(from.start(row)), 0, level);
      case "double" ->
          (from, row, to, level) -> to.write(from.data().getDouble(from.start(row)), 0, level);
      default -> null;
    };
  }

  void add(BlockColumn[] columns, int from, int to) throws IOException {
    for (Map.Entry<Integer, CellPages> column : cells.entrySet()) {
      column.getValue().add(columns[column.getKey()], from, to);
    }
    for (int row = from; row < to; row++) {
      for (Encoded each : encoded) {
        BlockColumn values = columns[each.index];
        if (values.isNull(row)) {
          each.writer.writeNull(0, 0);
        } else {
          each.value.write(values, row, each.writer, each.level);
        }
      }
      store.endRecord();
    }
    rows += to - from;
  }

  long bufferedBytes() {
    long bytes = store.getBufferedSize();
    for (CellPages column : cells.values()) {
      bytes += column.bufferedBytes();
    }
    return bytes;
  }

  void writeTo(ParquetFileWriter file) throws IOException {
    for (CellPages column : cells.values()) {
      column.flush();
    }
    store.flush();
    file.startBlock(rows);
    pages.flushToFileWriter(file);
    file.endBlock();
  }
}
