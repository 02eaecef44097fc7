package io.sparktensor;

import io.sparktensor.internal.Checks;
import io.sparktensor.internal.arrow.ArrowExport;
import io.sparktensor.internal.arrow.ArrowImport;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.NestedTensors;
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
 * A batch of rows, stored by column. It is immutable: methods that change it return another batch.
 *
 * <p>The batch that a function receives, and its tensors and Arrow vectors, are views of reused
 * memory. They are valid until the function returns, may be part of what it returns, and throw if
 * they are read later.
 */
public final class Batch {
  final BatchColumns columns;
  private volatile @Nullable VectorSchemaRoot arrow;

  Batch(BatchColumns columns) {
    this.columns = columns;
  }

  /** Returns a batch with no columns and no rows, to add columns to. */
  public static Batch empty() {
    return new Batch(BatchColumns.onHeap(List.of()));
  }

  /** Returns a batch of one column; see {@link #with(String, Tensor)}. */
  public static Batch of(String name, Tensor stacked) {
    return empty().with(name, stacked);
  }

  /** Returns the number of rows. */
  public int rows() {
    return columns.rows();
  }

  /** Returns the names of the columns, in order. */
  public List<String> columnNames() {
    return columns.names();
  }

  /**
   * Returns a fixed column as one {@code [rows, …]} tensor. Columns of numbers, and of arrays or
   * vectors of one length, stack too. A null is an error.
   */
  public Tensor tensor(String name) {
    return new Tensor(columns.column(name).stack(null));
  }

  /** Returns {@link #tensor(String)} with {@code fill} for nulls. See also {@link #mask}. */
  public Tensor tensor(String name, Number fill) {
    return new Tensor(columns.column(name).stack(fill));
  }

  /** Returns bool[rows], true where a row is not null. */
  public Tensor mask(String name) {
    return Tensor.of(columns.column(name).present());
  }

  /** Returns a column of tensors, arrays or vectors as values, offsets and shapes. */
  public Ragged ragged(String name) {
    return new Ragged(columns.column(name).concatenate(null));
  }

  /** Returns {@link #ragged(String)} with {@code fill} for nulls inside arrays. */
  public Ragged ragged(String name, Number fill) {
    return new Ragged(columns.column(name).concatenate(fill));
  }

  /** Gathers a column straight into a padded tensor. A null row is all fill. */
  public Padded padded(String name, Padding padding) {
    return Ragged.padded(columns.column(name), padding);
  }

  /** Returns one tensor per row, or null for a null. They are copies, which you may keep. */
  public List<@Nullable Tensor> tensors(String name) {
    return columns.column(name).tensors(null).stream()
        .<@Nullable Tensor>map(row -> row == null ? null : new Tensor(row))
        .toList();
  }

  /** Returns a view of one row. */
  public BatchRow row(int index) {
    return new BatchRow(this, Objects.checkIndex(index, rows()));
  }

  /** Returns any column's values as a Spark {@code Row} holds them. They may be kept. */
  public <T> List<@Nullable T> values(String name, Class<T> type) {
    return Checks.allOf(
        name,
        columns.column(name).type().isTensor()
            ? tensors(name)
            : NestedTensors.values(columns.column(name), Tensor::new),
        type);
  }

  /**
   * Returns every column as an Arrow vector. Tensors take Arrow's canonical layouts, over the same
   * memory as {@link #tensor} and {@link #ragged}. Do not change or close the vectors.
   */
  public VectorSchemaRoot toArrow() {
    return columns
        .arena()
        .lease()
        .during(
            () -> {
              VectorSchemaRoot root =
                  arrow == null ? ArrowExport.export(columns.columns(), columns.arena()) : arrow;
              arrow = root;
              return root;
            });
  }

  /** Returns the task's allocator, for Arrow vectors that you make, and close before you return. */
  public BufferAllocator allocator() {
    return columns.arena().allocator();
  }

  /**
   * Adds or replaces a column with the rows of a tensor. It becomes a fixed tensor column or, if
   * the tensor has just one axis, a plain column of numbers.
   */
  public Batch with(String name, Tensor stacked) {
    return new Batch(columns.with(name, stacked.view, null));
  }

  /**
   * Returns {@link #with(String, Tensor)} with nulls where {@code mask}, a bool[rows], is false.
   */
  public Batch with(String name, Tensor stacked, Tensor mask) {
    boolean[] present = flags(mask, stacked.rank() == 0 ? 0 : stacked.shape()[0]);
    return new Batch(columns.with(name, stacked.view, present));
  }

  /** Adds or replaces a ragged column. */
  public Batch with(String name, Ragged rows) {
    return with(Column.ofRagged(name, rows.chunk));
  }

  /** Adds or replaces a ragged column, even if the rows' shapes agree. */
  public Batch with(String name, List<? extends @Nullable Tensor> rows) {
    return with(Column.ofTensors(name, TensorSpec.of(TensorKind.RAGGED), Internals.views(rows)));
  }

  /** Adds or replaces the column that has the vector's name, with a copy of the vector. */
  public Batch with(FieldVector vector) {
    return with(ArrowImport.read(vector, columns.arena()));
  }

  /** Adds or replaces a plain column, with values as a Spark {@code Row} takes them. */
  public Batch withValues(String name, List<? extends @Nullable Object> values) {
    if (values.stream().filter(Objects::nonNull).findFirst().orElse(null) instanceof Tensor) {
      throw new TensorException(
          "Column \"%s\" holds tensors. Add it with with(\"%<s\", rows).".formatted(name));
    }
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
    return of(Arrays.stream(names).distinct().map(columns::column).toList());
  }

  /** Removes these columns, each of which must exist. */
  public Batch drop(String... names) {
    List<Column> rest = new ArrayList<>(columns.columns());
    Arrays.stream(names).map(columns::column).forEach(rest::remove);
    return of(rest);
  }

  /** Returns a view of these rows, in this order. A row may be taken more than once. */
  public Batch take(int... rows) {
    return new Batch(columns.take(rows));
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

  private Batch with(Column column) {
    return new Batch(columns.with(column));
  }

  private Batch of(List<Column> kept) {
    return new Batch(new BatchColumns(kept, columns.arena()));
  }
}
