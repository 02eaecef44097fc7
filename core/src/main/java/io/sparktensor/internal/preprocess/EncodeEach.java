package io.sparktensor.internal.preprocess;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.TensorView;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** Encodes an array column: as ragged ids or, one-hot, as a 1 for each category in a row. */
public record EncodeEach(CategoryEncoder coding) implements PreprocessingStep.Declared {
  @Override
  public List<String> reads() {
    return coding.reads();
  }

  @Override
  public String output() {
    return coding.output();
  }

  @Override
  public ColumnType result(ColumnType column) {
    return coding instanceof Encode encoder && encoder.oneHot()
        ? coding.result(column)
        : ColumnType.tensor(output(), TensorSpec.ragged(DType.INT64, TensorSpec.ANY));
  }

  @Override
  public BatchColumns apply(BatchColumns batch) {
    Column column = batch.column(coding.input());
    if (coding instanceof Encode encoder && encoder.oneHot()) {
      List<?> oneNull = Collections.<@Nullable Object>singletonList(null);
      return encoder.withOneHot(
          batch, row -> Objects.requireNonNullElse(items(column, row), oneNull));
    }
    List<@Nullable TensorView> ids = new ArrayList<>();
    for (int row = 0; row < column.rows(); row++) {
      List<?> items = items(column, row);
      ids.add(
          items == null ? null : JavaArrays.of(items.stream().mapToLong(coding::code).toArray()));
    }
    return batch.with(Column.ofTensors(output(), result(column.type()).spec(), ids));
  }

  /** Returns the elements of an array or a tensor, or null for a null row. */
  static @Nullable List<?> items(Column column, int row) {
    Object value = column.listed(row);
    if (value == null || value instanceof List) {
      return (List<?>) value;
    }
    if (value instanceof TensorView ids
        && ids.shape().length == 1
        && ids.dtype().fitsIn(DType.INT64)) {
      return Arrays.stream(JavaArrays.toFlat(ids, long[].class))
          .<Object>mapToObj(id -> ids.dtype() == DType.BOOL ? (Object) (id != 0) : (Object) id)
          .toList();
    }
    throw new TensorException(
        "Column \"%s\" holds %s, and its encoder takes arrays of categories. Give an array, or integers on one axis."
            .formatted(
                column.name(),
                value instanceof TensorView ? value : "a " + value.getClass().getSimpleName()));
  }
}
