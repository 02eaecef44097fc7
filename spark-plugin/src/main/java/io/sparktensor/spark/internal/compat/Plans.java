package io.sparktensor.spark.internal.compat;

import java.util.Arrays;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.plans.logical.LocalRelation;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.execution.LogicalRDD;
import org.apache.spark.sql.types.StructType;

/** Changes to Catalyst's nodes, whose constructors differ between Spark's releases. */
public final class Plans {
  private Plans() {}

  public static LogicalPlan withFirstArgument(LogicalPlan node, Object first) {
    Object[] arguments = new Object[node.productArity()];
    Arrays.setAll(arguments, i -> i == 0 ? first : node.productElement(i));
    return node.makeCopy(arguments);
  }

  /** Returns a copy of a node, with another object in place of one of its arguments. */
  public static LogicalPlan replacing(LogicalPlan node, Object argument, Object other) {
    Object[] arguments = new Object[node.productArity()];
    Arrays.setAll(
        arguments, i -> node.productElement(i) == argument ? other : node.productElement(i));
    return node.makeCopy(arguments);
  }

  /** Returns rows that were handed to Spark under other names, and types that are stored alike. */
  public static Dataset<Row> retyped(Dataset<Row> given, StructType schema) {
    LogicalPlan rows = given.queryExecution().analyzed();
    if (!(rows instanceof LocalRelation || rows instanceof LogicalRDD)) {
      throw new IncompatibleClassChangeError("Given rows are a " + rows.nodeName());
    }
    return Shim.frame(given.sparkSession(), withFirstArgument(rows, Scala.seq(attributes(schema))));
  }

  public static List<Attribute> attributes(StructType schema) {
    return List.copyOf(
        Scala.list(org.apache.spark.sql.catalyst.types.DataTypeUtils.toAttributes(schema)));
  }
}
