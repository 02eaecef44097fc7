package io.sparktensor.internal.load;

import io.sparktensor.Batch;
import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.NumberCoercion;
import java.io.Serializable;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * How rows become the tensors of a batch.
 *
 * @param function replaces the rules' forms, and sees the columns in the rules' dtypes
 */
public record CollateOptions(
    Map<String, ColumnRule> rules, @Nullable TensorFunction<Batch, ?> function)
    implements Serializable {
  public static final CollateOptions DEFAULT = new CollateOptions(Map.of(), null);

  public ColumnRule rule(String column) {
    return rules.getOrDefault(column, ColumnRule.DEFAULT);
  }

  public CollateOptions with(String column, UnaryOperator<ColumnRule> change) {
    Map<String, ColumnRule> changed = new HashMap<>(rules);
    changed.put(column, change.apply(rule(column)));
    return new CollateOptions(changed, function);
  }

  CollateOptions spelled(UnaryOperator<String> spelling) {
    Map<String, ColumnRule> renamed = new HashMap<>();
    rules.forEach((name, rule) -> renamed.merge(spelling.apply(name), rule, ColumnRule::and));
    return new CollateOptions(renamed, function);
  }

  /** Refuses a rule for a column that is not there, or that it does not suit. */
  public void check(List<ColumnType> columns) {
    for (String name : rules.keySet()) {
      ColumnType column =
          columns.stream()
              .filter(each -> each.name().equals(name))
              .findFirst()
              .orElseThrow(
                  () -> Checks.noColumn(name, columns.stream().map(ColumnType::name).toList()));
      String text = rule(name).text();
      if (text != null && column.form() != ColumnType.Form.OTHER) {
        throw new TensorException(
            "Column \"%s\" holds numbers, and its fill is \"%s\". Give a number."
                .formatted(name, text));
      }
      // With a dtype, its values will tell whether they are decimals, dates or times.
      if (column.form() == ColumnType.Form.OTHER
          && (rule(name).dtype() == null || text != null)
          && (text == null || !rule(name).equals(ColumnRule.DEFAULT.withText(text)))) {
        throw NumberCoercion.refusal(name);
      }
    }
  }
}
