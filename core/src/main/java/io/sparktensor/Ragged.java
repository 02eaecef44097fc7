package io.sparktensor;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.PaddedRows;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.column.RowShapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.Serial;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Rows of one dtype and any shapes, stored end to end. It stays ragged whatever its rows are, even
 * a single one. A null row has no elements. From a {@link Batch}, it is a view like any other.
 */
@DefaultSerializer(JavaSerializer.class)
public final class Ragged implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  private static final String NAME = "rows";

  final transient RaggedChunk chunk;

  Ragged(RaggedChunk chunk) {
    this.chunk = chunk;
  }

  /** Copies rows, of which at least one is not null. */
  public static Ragged of(List<? extends @Nullable Tensor> rows) {
    Tensor first =
        rows.stream()
            .filter(Objects::nonNull)
            .findFirst()
            .orElseThrow(
                () -> new TensorException("These rows show no dtype. Use Ragged.of(dtype, rows)."));
    return of(first.dtype(), rows);
  }

  /** Copies rows that all have {@code dtype}. */
  public static Ragged of(DType dtype, List<? extends @Nullable Tensor> rows) {
    return new Ragged(
        Column.ofTensors(NAME, TensorSpec.ragged(dtype), Internals.views(rows)).concatenate(null));
  }

  /**
   * Returns a view of flat values as rows with one axis; row i runs from offset i to offset i + 1.
   */
  public static Ragged fromOffsets(Tensor values, Tensor offsets) {
    long[] at = offsets.toLongArray();
    if (values.rank() != 1
        || at.length == 0
        || at[0] != 0
        || at[at.length - 1] != values.size()
        || IntStream.range(1, at.length).anyMatch(i -> at[i] < at[i - 1])) {
      throw new TensorException(
          "The offsets %s do not divide %s. Give flat values, and offsets that rise from 0 to %d."
              .formatted(offsets, values.view, values.size()));
    }
    RowShapes shapes = new RowShapes(at.length - 1);
    int[] length = new int[1];
    for (int row = 1; row < at.length; row++) {
      length[0] = (int) (at[row] - at[row - 1]);
      shapes.add(length, 1, length[0]);
    }
    return new Ragged(new RaggedChunk(values.reshape(-1).view, shapes, 1));
  }

  /** Returns the number of rows, null ones included. */
  public int rows() {
    return chunk.rows();
  }

  /** Returns the dtype of all rows. */
  public DType dtype() {
    return values().dtype();
  }

  /** Returns every element of every row, on one axis. */
  public Tensor values() {
    return new Tensor(chunk.values());
  }

  /** Returns int64[rows + 1]: where each row starts in {@link #values}, and where the last ends. */
  public Tensor offsets() {
    return new Tensor(chunk.shapes().offsets(rows() + 1));
  }

  /** Returns {@link #offsets} without the last, as {@code EmbeddingBag} takes them by default. */
  public Tensor starts() {
    return new Tensor(chunk.shapes().offsets(rows()));
  }

  /** Returns int64[rows, rank]. An axis that a row lacks, because of its rank or a null, is -1. */
  public Tensor shapes() {
    return new Tensor(chunk.shapes().shapes(chunk.rank()));
  }

  /** Returns a view of one row, or null for a null row. */
  public @Nullable Tensor get(int row) {
    TensorView view = chunk.value(0, Objects.checkIndex(row, rows()));
    return view == null ? null : new Tensor(view);
  }

  /** Returns a view of each row. */
  public List<@Nullable Tensor> toList() {
    List<@Nullable Tensor> list = new ArrayList<>(rows());
    for (int row = 0; row < rows(); row++) {
      list.add(get(row));
    }
    return Collections.<@Nullable Tensor>unmodifiableList(list);
  }

  /** Returns the same rows with other elements, such as {@code values().multiply(2)}. */
  public Ragged withValues(Tensor values) {
    if (values.rank() != 1 || values.size() != values().size()) {
      throw new TensorException(
          "These rows hold %d elements, and the new values are %s. Give as many, on one axis."
              .formatted(values().size(), values.view));
    }
    return new Ragged(new RaggedChunk(values.reshape(-1).view, chunk.shapes(), chunk.rank()));
  }

  /** Returns a view of the rows from {@code from} up to, but not including, {@code to}. */
  public Ragged slice(int from, int to) {
    Objects.checkFromToIndex(from, to, rows());
    RowShapes all = chunk.shapes();
    RowShapes some = new RowShapes(to - from);
    for (int row = from; row < to; row++) {
      if (all.isNull(row)) {
        some.addNull();
      } else {
        some.add(all.shape(row), all.rank(row), all.offset(row + 1) - all.offset(row));
      }
    }
    return new Ragged(
        new RaggedChunk(
            values().slice(all.offset(from), all.offset(to)).view,
            some,
            some.isAllNull() ? chunk.rank() : some.maxRank()));
  }

  /** Returns equal rows that share no memory, and so outlive any batch. */
  public Ragged copy() {
    return withValues(values().copy());
  }

  /** Copies the rows into one tensor, padding every axis at its end to the longest row. */
  public Padded padded(Number fill) {
    return padded(Padding.with(fill));
  }

  /** Copies the rows into one tensor, padded as {@code padding} says. */
  public Padded padded(Padding padding) {
    return padded(Column.ofRagged(NAME, chunk), padding);
  }

  static Padded padded(Column column, Padding padding) {
    PaddedRows rows = column.pad(padding, null);
    return new Padded(
        new Tensor(rows.values()), new Tensor(rows.mask()), new Tensor(rows.lengths()));
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Ragged that
        && dtype() == that.dtype()
        && toList().equals(that.toList());
  }

  @Override
  public int hashCode() {
    return toList().hashCode();
  }

  @Override
  public String toString() {
    return "ragged, " + rows() + " rows: " + values();
  }

  @Serial
  private Object writeReplace() {
    return new Serialized(values(), chunk.shapes(), chunk.rank());
  }

  private record Serialized(Tensor values, RowShapes shapes, int rank) implements Serializable {
    @Serial
    private Object readResolve() {
      return new Ragged(new RaggedChunk(values.view, shapes, rank));
    }
  }
}
