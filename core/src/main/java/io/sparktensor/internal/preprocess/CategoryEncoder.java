package io.sparktensor.internal.preprocess;

import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.JavaArrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A step that gives each category a number. */
public interface CategoryEncoder extends PreprocessingStep.Declared {
  String input();

  long code(@Nullable Object value);

  /** Returns how many numbers it can give or, one-hot, the length of its rows. */
  int cardinality();

  @Override
  default List<String> reads() {
    return List.of(input());
  }

  @Override
  default ColumnType result(ColumnType column) {
    return new ColumnType(output(), ColumnType.Form.NUMBER, TensorSpec.fixed(DType.INT64), null);
  }

  @Override
  default BatchColumns apply(BatchColumns batch) {
    return batch.with(output(), JavaArrays.of(codes(batch)), null);
  }

  default long[] codes(BatchColumns batch) {
    return Internals.values(batch.column(input())).stream().mapToLong(this::code).toArray();
  }

  /** Returns a step that is one, or the one inside it. */
  static @Nullable CategoryEncoder in(PreprocessingStep step) {
    return step instanceof EncodeEach each
        ? each.coding()
        : step instanceof CategoryEncoder coding ? coding : null;
  }
}
