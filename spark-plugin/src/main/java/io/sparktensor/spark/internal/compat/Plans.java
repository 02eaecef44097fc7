package io.sparktensor.spark.internal.compat;

import java.util.Arrays;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import java.util.List;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.types.StructType;

import org.apache.spark.sql.catalyst.plans.logical.LocalRelation;
import org.apache.spark.sql.execution.LogicalRDD;

/** Changes to Catalyst's nodes, whose constructors differ between Spark's releases. */
public final class Plans {
  private Plans() {}

  public static LogicalPlan withFirstArgument(LogicalPlan node, Object first) {
    Object[] arguments = new Object[node.productArity()];
    Arrays.setAll(arguments, i -> i == 0 ? first : node.productElement(i));
    return node.makeCopy(arguments);
  }

  public static List<Attribute> attributes(StructType schema) {
    return List.copyOf(Scala.list(org.apache.spark.sql.catalyst.types.DataTypeUtils.toAttributes(schema)));
  }
}
