package io.sparktensor;

import org.jspecify.annotations.Nullable;

/** One row of a {@link Batch}, valid as long as the batch is. */
public final class BatchRow {
  private final Batch batch;
  private final int index;

  BatchRow(Batch batch, int index) {
    this.batch = batch;
    this.index = index;
  }

  /** Returns whether the named column is null in this row. */
  public boolean isNull(String name) {
    return !batch.columns.column(name).isPresent(index);
  }

  /** Returns a view of a tensor, number, array or vector. A null is an error. */
  public Tensor tensor(String name) {
    return new Tensor(batch.columns.column(name).view(index));
  }

  /** Returns any value as a Spark {@code Row} holds it, such as the {@code byte[]} of a JPEG. */
  public <T> @Nullable T value(String name, Class<T> type) {
    return batch.select(name).take(index).values(name, type).get(0);
  }
}
