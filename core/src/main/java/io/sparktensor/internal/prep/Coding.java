package io.sparktensor.internal.prep;

import io.sparktensor.DType;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.Table;
import io.sparktensor.internal.face.Faces;
import io.sparktensor.internal.tensor.JavaArrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A step that gives each category a number. */
public interface Coding extends Operation.Declared {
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
  default Table apply(Table batch) {
    return batch.with(output(), JavaArrays.of(codes(batch)), null);
  }

  default long[] codes(Table batch) {
    return Faces.values(batch.column(input())).stream().mapToLong(this::code).toArray();
  }

  /** Returns a step that is one, or the one inside it. */
  static @Nullable Coding in(Operation step) {
    return step instanceof EncodeEach each
        ? each.coding()
        : step instanceof Coding coding ? coding : null;
  }
}
