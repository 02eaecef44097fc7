package io.sparktensor.internal.preprocess;

import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Puts a text, such as an embedding model's prompt, before each string. A null stays null. */
public record Prefix(String input, String output, String text)
    implements PreprocessingStep.OneInput {
  @Override
  public ColumnType result(ColumnType column) {
    return new ColumnType(output, ColumnType.Form.OTHER, TensorSpec.of(TensorKind.FIXED), null);
  }

  @Override
  public BatchColumns apply(BatchColumns batch) {
    Column column = batch.column(input);
    List<@Nullable String> rows = new ArrayList<>();
    for (int row = 0; row < column.rows(); row++) {
      String own = Tokenize.string(column, row);
      rows.add(own == null ? null : text.concat(own));
    }
    return batch.with(Column.ofValues(output, rows, null));
  }
}
