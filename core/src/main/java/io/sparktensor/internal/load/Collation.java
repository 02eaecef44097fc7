package io.sparktensor.internal.load;

import io.sparktensor.Batch;
import io.sparktensor.TensorFunction;
import java.io.Serializable;
import java.util.HashMap;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * How rows become the tensors of a batch.
 *
 * @param function replaces the rules' forms, and sees the columns in the rules' dtypes
 */
public record Collation(Map<String, ColumnRule> rules, @Nullable TensorFunction<Batch, ?> function)
    implements Serializable {
  public static final Collation DEFAULT = new Collation(Map.of(), null);

  public ColumnRule rule(String column) {
    return rules.getOrDefault(column, ColumnRule.DEFAULT);
  }

  public Collation with(String column, UnaryOperator<ColumnRule> change) {
    Map<String, ColumnRule> changed = new HashMap<>(rules);
    changed.put(column, change.apply(rule(column)));
    return new Collation(changed, function);
  }
}
