package io.sparktensor.internal.preprocess;

import io.sparktensor.DType;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.TensorView;
import java.math.BigDecimal;
import java.util.Arrays;
import java.util.List;

/**
 * Replaces nulls and NaNs.
 *
 * @param fill one value for each element of a row, or for all. As text, so that int64 stays exact
 * @param mean whether integers become float64, to hold it
 */
public record Impute(
    String input, String output, StatisticLayout layout, List<String> fill, boolean mean)
    implements PreprocessingStep.OneInput {

  @Override
  public ColumnType result(ColumnType column) {
    if (column.form() == ColumnType.Form.OTHER) {
      return new ColumnType(output, column.form(), column.spec(), null);
    }
    DType own = column.spec().dtype().orElse(DType.FLOAT64);
    return NumericColumn.like(
        column,
        output,
        TensorSpec.fixed(mean && !own.isFloating() ? DType.FLOAT64 : own, layout.lengths()));
  }

  @Override
  public BatchColumns apply(BatchColumns batch) {
    Column column = batch.column(input);
    ColumnType result = result(column.type());
    if (result.form() == ColumnType.Form.OTHER) {
      List<String> texts =
          Checks.allOf(input, column.values(), String.class).stream()
              .map(text -> text == null ? fill.get(0) : text)
              .toList();
      return batch.with(Column.ofValues(output, texts, null));
    }
    DType dtype = result.spec().dtype().orElseThrow();
    Number placeholder = dtype.isFloating() ? (Number) Double.NaN : new BigDecimal(fill.get(0));
    // Under the fitted type, a row of another shape is refused, and a batch of nulls has one.
    RaggedChunk rows = column.converting(own -> dtype).concatenate(placeholder);
    TensorView stacked =
        Column.of(new ColumnType(input, result.form(), result.spec(), null), rows)
            .stack(placeholder);
    if (dtype.isFloating()) {
      double[] values = JavaArrays.toFlat(stacked, double[].class);
      double[] fills = fill.stream().mapToDouble(Double::parseDouble).toArray();
      Arrays.setAll(values, at -> Double.isNaN(values[at]) ? fills[at % fills.length] : values[at]);
      stacked = Cast.of(JavaArrays.fromFlat(values, stacked.shape()), dtype);
    }
    return batch.with(
        Column.ofStacked(output, stacked, null, result.form() == ColumnType.Form.NUMBER));
  }
}
