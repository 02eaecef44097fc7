package io.sparktensor.internal.preprocess;

import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.JavaArrays;
import org.jspecify.annotations.Nullable;

/** A step that gives each category a number. */
public interface CategoryEncoder extends PreprocessingStep.OneInput {

  long code(@Nullable Object value);

  /** Returns how many different numbers it can give; for one-hot output, the length of a row. */
  int cardinality();

  @Override
  default ColumnType result(ColumnType column) {
    return new ColumnType(output(), ColumnType.Form.NUMBER, TensorSpec.fixed(DType.INT64), null);
  }

  @Override
  default BatchColumns apply(BatchColumns batch) {
    long[] codes = Internals.values(batch.column(input())).stream().mapToLong(this::code).toArray();
    return batch.with(output(), JavaArrays.of(codes), null);
  }

  /** Returns the encoder that a step is or wraps, or null if there is none. */
  static @Nullable CategoryEncoder in(PreprocessingStep step) {
    return step instanceof EncodeEach each
        ? each.coding()
        : step instanceof CategoryEncoder encoder ? encoder : null;
  }
}
