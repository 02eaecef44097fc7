package io.sparktensor;

import io.sparktensor.internal.Checks;
import org.jspecify.annotations.Nullable;

/** One row of a {@link Batch}, valid as long as the batch is. */
public final class BatchRow {
  private final Batch batch;
  private final int index;

  BatchRow(Batch batch, int index) {
    this.batch = batch;
    this.index = index;
  }

  public boolean isNull(String name) {
    return !batch.column(name).isPresent(index);
  }

  /** Returns a view of a tensor, number, array or vector. A null is an error. */
  public Tensor tensor(String name) {
    return new Tensor(batch.column(name).view(index));
  }

  /** Returns any value as a Spark {@code Row} holds it, such as the {@code byte[]} of a JPEG. */
  public <T> @Nullable T value(String name, Class<T> type) {
    return Checks.allOf(name, batch.column(name).take(new int[] {index}).values(), type).get(0);
  }
}
