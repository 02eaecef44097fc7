package io.sparktensor.internal.preprocess;

import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.Shapes;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Names each row's class, from its id or from a score for each class. Of equal scores, the first
 * wins. A null row, or one with a NaN, gets a null.
 *
 * @param keepUnknown whether the id after the last class may occur. It has no name, so it gets a
 *     null
 */
public record Classify(String input, String output, List<String> classes, boolean keepUnknown)
    implements PreprocessingStep.OneInput {
  @Override
  public ColumnType result(ColumnType column) {
    NumericColumn.require(column);
    return new ColumnType(output, ColumnType.Form.OTHER, TensorSpec.of(TensorKind.FIXED), null);
  }

  @Override
  public BatchColumns apply(BatchColumns batch) {
    NumericColumn numbers = new NumericColumn(batch, input);
    List<@Nullable String> names = new ArrayList<>();
    for (int row = 0; row < batch.rows(); row++) {
      int id = numbers.shapes.isNull(row) ? -1 : idOf(numbers, row);
      names.add(id < 0 || id == classes.size() ? null : classes.get(id));
    }
    return batch.with(Column.ofValues(output, names, null));
  }

  /** Returns -1 for a row with a NaN. */
  private int idOf(NumericColumn numbers, int row) {
    int start = numbers.shapes.offset(row);
    int size = numbers.shapes.offset(row + 1) - start;
    int ids = classes.size() + (keepUnknown ? 1 : 0);
    if (size == 1 && !numbers.dtype.isFloating()) {
      double id = numbers.values[start];
      if (id < 0 || id >= ids) {
        throw new TensorException(
            "Column \"%s\" has an id that is none of its %d classes. Give ids from 0 to %d."
                .formatted(input, classes.size(), ids - 1));
      }
      return Double.isNaN(id) ? -1 : (int) id;
    }
    if (numbers.shapes.rank(row) != 1 || (size != ids && size != classes.size())) {
      throw new TensorException(
          "Column \"%s\" has a row of %s%s, and there are %d classes. Give a score for each class, or one integer id."
              .formatted(
                  input, numbers.dtype, Shapes.format(numbers.shapes.shape(row)), classes.size()));
    }
    int best = 0;
    for (int i = 0; i < size; i++) {
      if (Double.isNaN(numbers.values[start + i])) {
        return -1;
      }
      best = numbers.values[start + i] > numbers.values[start + best] ? i : best;
    }
    return best;
  }
}
