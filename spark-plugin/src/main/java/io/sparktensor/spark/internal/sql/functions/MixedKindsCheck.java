package io.sparktensor.spark.internal.sql.functions;

import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.udt.internal.TensorFields;
import java.util.List;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Union;
import org.apache.spark.sql.catalyst.rules.Rule;
import scala.runtime.BoxedUnit;

/**
 * Explains a union of a fixed and a ragged column, which Spark reports as BINARY against BINARY.
 */
public final class MixedKindsCheck extends Rule<LogicalPlan> {
  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    if (!plan.resolved()) {
      plan.foreach(
          node -> {
            if (node instanceof Union union && !union.byName() && union.childrenResolved()) {
              List<LogicalPlan> sides = Scala.list(union.children());
              sides.forEach(
                  side -> compare(Scala.list(sides.get(0).output()), Scala.list(side.output())));
            }
            return BoxedUnit.UNIT;
          });
    }
    return plan;
  }

  private static void compare(List<Attribute> first, List<Attribute> other) {
    for (int i = 0; i < Math.min(first.size(), other.size()); i++) {
      TensorKind kind = TensorFields.kind(first.get(i).dataType());
      TensorKind otherKind = TensorFields.kind(other.get(i).dataType());
      if (kind != null && otherKind != null && kind != otherKind) {
        throw new TensorException(
            "Cannot union column \"%s\": it is a %s tensor on one side and a %s one on the other. Convert the fixed side with Tensors.asRagged(df, \"%s\")."
                .formatted(
                    first.get(i).name(),
                    kind,
                    otherKind,
                    (kind == TensorKind.FIXED ? first : other).get(i).name()));
      }
    }
  }
}
