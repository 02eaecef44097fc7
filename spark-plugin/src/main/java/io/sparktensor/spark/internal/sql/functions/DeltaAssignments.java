package io.sparktensor.spark.internal.sql.functions;

import io.sparktensor.spark.internal.compat.Plans;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.schema.TypeForms;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import scala.collection.Seq;

/**
 * Gives the tensors that Delta's MERGE and UPDATE assign the form of their columns. Delta adds its
 * casts only after our rules have run. Its nodes are known by name, since Delta is no dependency.
 */
final class DeltaAssignments {
  private DeltaAssignments() {}

  /** Takes any resolved node, and returns it as it is unless it is one of those two. */
  static LogicalPlan matched(LogicalPlan node) {
    boolean isMerge = node.nodeName().equals("DeltaMergeInto");
    if (!isMerge && !node.nodeName().equals("DeltaUpdateTable")) {
      return node;
    }
    StructType table = node.children().head().schema();
    if (!TypeForms.hasTensors(table)) {
      return node;
    }
    return isMerge ? node.mapExpressions(clause -> merged(clause, table)) : updated(node);
  }

  private static Expression merged(Expression node, StructType table) {
    if (!node.nodeName().equals("DeltaMergeAction")
        || !(node.productElement(0) instanceof Seq<?> path)) {
      return node.mapChildren(child -> merged(child, table));
    }
    DataType column = table;
    for (Object name : Scala.list(path)) {
      column = TypeForms.typeOf(name.toString(), column);
    }
    DataType model = column;
    return node.mapChildren(value -> TypeFormsRule.like(value, model, TypeForms.isPortable(table)));
  }

  private static LogicalPlan updated(LogicalPlan node) {
    if (!(node.productElement(1) instanceof Seq<?> columns)
        || !(node.productElement(2) instanceof Seq<?> values)) {
      return node;
    }
    List<Expression> assigned = new ArrayList<>();
    for (Object value : Scala.list(values)) {
      Expression column = (Expression) Scala.list(columns).get(assigned.size());
      assigned.add(TypeFormsRule.like((Expression) value, column.dataType(), false));
    }
    return Plans.replacing(node, values, Scala.seq(assigned));
  }
}
