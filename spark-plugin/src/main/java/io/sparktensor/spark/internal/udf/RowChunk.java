package io.sparktensor.spark.internal.udf;

import static java.util.Objects.requireNonNull;

import io.sparktensor.Tensor;
import io.sparktensor.internal.column.Chunk;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.ObjectChunk;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.compat.Values;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.schema.Schemas;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.function.UnaryOperator;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.util.SizeEstimator;
import org.jspecify.annotations.Nullable;

/** A chunk of one {@code Row}, from a DataFrame that {@link Schemas#withRawCells} made. */
record RowChunk(Row row, List<Reader> readers) implements Chunk {
  /** What is needed to read one column of every row. */
  record Reader(ColumnType.Form form, DataType type, UnaryOperator<@Nullable Object> toInternal) {
    static Reader of(StructField field) {
      return new Reader(
          Schemas.column(field).form(), field.dataType(), Values.toInternal(field.dataType()));
    }
  }

  static PullIterator<Chunk> of(Iterator<Row> rows, StructType schema) {
    List<Reader> readers = Arrays.stream(schema.fields()).map(Reader::of).toList();
    return () -> rows.hasNext() ? new RowChunk(rows.next(), readers) : null;
  }

  @Override
  public int rows() {
    return 1;
  }

  @Override
  public long bytes(int unused) {
    return sizeOf(row);
  }

  @Override
  public boolean locate(int column, int unused, RowPointer pointer, @Nullable TensorView fill) {
    Object value = row.get(column);
    if (value == null) {
      return false;
    }
    Reader reader = readers.get(column);
    if (value instanceof byte[] cell) {
      Cells.locate(TensorView.wrap(cell), 0, cell.length, pointer);
    } else if (reader.form() == ColumnType.Form.LIST) {
      pointer.point(
          Lists.read(requireNonNull(reader.toInternal().apply(value)), reader.type(), fill));
    } else {
      ObjectChunk.point(value, pointer);
    }
    return true;
  }

  @Override
  public @Nullable Object value(int column, int unused) {
    return row.get(column);
  }

  @Override
  public Object listed(Object value) {
    return value instanceof scala.collection.Seq<?> items ? Scala.list(items) : value;
  }

  /** Counts the payload, and eight bytes for any value that has no length. */
  private static long sizeOf(@Nullable Object value) {
    if (value instanceof byte[] bytes) {
      return bytes.length;
    }
    if (value == null || value instanceof Number) {
      return Long.BYTES;
    }
    if (value instanceof String text) {
      return text.length();
    }
    if (value instanceof Tensor tensor) {
      return tensor.byteSize();
    }
    long size = 0;
    if (value instanceof Row fields) {
      for (int i = 0; i < fields.size(); i++) {
        size += sizeOf(fields.get(i));
      }
    } else if (value instanceof scala.collection.Iterable<?> items) {
      for (scala.collection.Iterator<?> each = items.iterator(); each.hasNext(); ) {
        size += sizeOf(each.next());
      }
    } else if (value instanceof scala.Tuple2<?, ?> entry) {
      size = sizeOf(entry._1()) + sizeOf(entry._2());
    } else if (value.getClass().getName().startsWith("org.apache.spark.ml")) {
      size = SizeEstimator.estimate(value);
    }
    return Math.max(size, Long.BYTES);
  }
}
