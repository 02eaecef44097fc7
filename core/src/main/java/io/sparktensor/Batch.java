package io.sparktensor;

import io.sparktensor.internal.Checks;
import io.sparktensor.internal.arrow.ArrowExport;
import io.sparktensor.internal.arrow.ArrowImport;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.Scope;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.jspecify.annotations.Nullable;

/**
 * Some rows of a table, by column. It is immutable: methods that change it return another batch.
 *
 * <p>The batch that a function receives, and its tensors and Arrow vectors, are views of reused
 * memory. They are valid until the function returns, may be part of what it returns, and throw if
 * they are read later.
 */
public final class Batch {
  final List<Column> columns;
  final Scope scope;
  private volatile @Nullable VectorSchemaRoot arrow;

  Batch(List<Column> columns, Scope scope) {
    this.columns = columns;
    this.scope = scope;
  }

  /** Returns a batch with no columns and no rows, to add columns to. */
  public static Batch empty() {
    return new Batch(List.of(), Scope.HEAP);
  }

  /** Returns a batch of one column; see {@link #with(String, Tensor)}. */
  public static Batch of(String name, Tensor stacked) {
    return empty().with(name, stacked);
  }

  public int rows() {
    return columns.isEmpty() ? 0 : columns.get(0).rows();
  }

  public List<String> columnNames() {
    return columns.stream().map(Column::name).toList();
  }

  /**
   * Returns a fixed column as one {@code [rows, …]} tensor. Columns of numbers, and of arrays or
   * vectors of one length, stack too. A null is an error.
   */
  public Tensor tensor(String name) {
    return new Tensor(column(name).stack(null));
  }

  /** Returns {@link #tensor(String)} with {@code fill} for nulls; {@link #mask} tells the rows. */
  public Tensor tensor(String name, Number fill) {
    return new Tensor(column(name).stack(fill));
  }

  /** Returns bool[rows], true where a row is not null. */
  public Tensor mask(String name) {
    return Tensor.of(column(name).present());
  }

  /** Returns a column of tensors, arrays or vectors as values, offsets and shapes. */
  public Ragged ragged(String name) {
    return new Ragged(column(name).concatenate(null));
  }

  /** Returns {@link #ragged(String)} with {@code fill} for nulls inside arrays. */
  public Ragged ragged(String name, Number fill) {
    return new Ragged(column(name).concatenate(fill));
  }

  /** Gathers a column straight into a padded tensor. A null row is all fill. */
  public Padded padded(String name, Padding padding) {
    return column(name).pad(padding, null);
  }

  /** Returns one tensor per row, or null for a null. They are no views, and may be kept. */
  public List<@Nullable Tensor> tensors(String name) {
    return column(name).tensors(null);
  }

  /** Returns a view of one row. */
  public BatchRow row(int index) {
    return new BatchRow(this, Objects.checkIndex(index, rows()));
  }

  /** Returns any column's values as a Spark {@code Row} holds them. They may be kept. */
  public <T> List<@Nullable T> values(String name, Class<T> type) {
    return Checks.allOf(name, column(name).values(), type);
  }

  /**
   * Returns every column as an Arrow vector. Tensors take Arrow's canonical layouts, over the same
   * memory as {@link #tensor} and {@link #ragged}. Do not change or close the vectors.
   */
  public VectorSchemaRoot toArrow() {
    return scope
        .lease()
        .during(
            () -> {
              VectorSchemaRoot root = arrow == null ? ArrowExport.export(columns, scope) : arrow;
              arrow = root;
              return root;
            });
  }

  /** Returns the task's allocator, for Arrow vectors that you make, and close before you return. */
  public BufferAllocator allocator() {
    return scope.allocator();
  }

  /**
   * Adds or replaces a column with the rows of a tensor. It becomes a fixed tensor column or, if
   * the tensor has just one axis, a plain column of numbers.
   */
  public Batch with(String name, Tensor stacked) {
    return with(Column.ofStacked(name, stacked.view, null, stacked.rank() == 1));
  }

  /**
   * Returns {@link #with(String, Tensor)} with nulls where {@code mask}, a bool[rows], is false.
   */
  public Batch with(String name, Tensor stacked, Tensor mask) {
    boolean[] present = flags(mask, stacked.rank() == 0 ? 0 : stacked.shape()[0]);
    return with(Column.ofStacked(name, stacked.view, present, stacked.rank() == 1));
  }

  /** Adds or replaces a ragged column. */
  public Batch with(String name, Ragged rows) {
    return with(Column.ofRagged(name, rows.chunk));
  }

  /** Adds or replaces a ragged column, even if the rows' shapes agree. */
  public Batch with(String name, List<? extends @Nullable Tensor> rows) {
    return with(Column.ofTensors(name, TensorSpec.of(TensorKind.RAGGED), rows));
  }

  /** Adds or replaces the column that has the vector's name, with a copy of the vector. */
  public Batch with(FieldVector vector) {
    return with(ArrowImport.read(vector, scope));
  }

  /** Adds or replaces a plain column, with values as a Spark {@code Row} takes them. */
  public Batch withValues(String name, List<? extends @Nullable Object> values) {
    return with(Column.ofValues(name, values, null));
  }

  /** Replaces all columns with copies of these vectors, which may have any number of rows. */
  public Batch withOnly(VectorSchemaRoot vectors) {
    Batch batch = select();
    for (FieldVector vector : vectors.getFieldVectors()) {
      batch = batch.with(vector);
    }
    return batch;
  }

  /** Keeps these columns, in this order. */
  public Batch select(String... names) {
    return new Batch(Arrays.stream(names).distinct().map(this::column).toList(), scope);
  }

  public Batch drop(String... names) {
    List<Column> rest = new ArrayList<>(columns);
    Arrays.stream(names).map(this::column).forEach(rest::remove);
    return new Batch(rest, scope);
  }

  /** Returns a view of these rows, in this order. A row may be taken more than once. */
  public Batch take(int... rows) {
    return new Batch(columns.stream().map(column -> column.take(rows)).toList(), scope);
  }

  /** Returns a view of the rows from {@code from} up to, but not including, {@code to}. */
  public Batch slice(int from, int to) {
    Objects.checkFromToIndex(from, to, rows());
    return take(IntStream.range(from, to).toArray());
  }

  /** Returns a view of the rows where {@code mask}, a bool[rows], is true. */
  public Batch filter(Tensor mask) {
    boolean[] keep = flags(mask, rows());
    return take(IntStream.range(0, keep.length).filter(row -> keep[row]).toArray());
  }

  @Override
  public String toString() {
    return "Batch of " + rows() + " rows " + columnNames();
  }

  private static boolean[] flags(Tensor mask, int rows) {
    if (mask.dtype() != DType.BOOL || mask.rank() != 1 || mask.size() != rows) {
      throw new TensorException(
          "The mask is %s. Give bool[%d], one flag per row.".formatted(mask.view, rows));
    }
    return mask.toBooleanArray();
  }

  Batch with(Column column) {
    List<Column> changed = new ArrayList<>(columns);
    int index = columnNames().indexOf(column.name());
    if (index < 0) {
      changed.add(column);
    } else {
      changed.set(index, column);
    }
    for (Column other : changed) {
      if (other.rows() != column.rows()) {
        throw new TensorException(
            "Column \"%s\" has %d rows, and column \"%s\" has %d. To change the number of rows, use take or filter on the batch, or start again from select() with no names."
                .formatted(column.name(), column.rows(), other.name(), other.rows()));
      }
    }
    return new Batch(changed, scope);
  }

  Column column(String name) {
    for (Column column : columns) {
      if (column.name().equals(name)) {
        return column;
      }
    }
    throw Checks.noColumn(name, columnNames());
  }
}
