package io.sparktensor.spark.internal.udf;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.compat.Shim;
import io.sparktensor.spark.internal.source.parquet.ColumnarParquetFormat;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.InputFileBlockLength;
import org.apache.spark.sql.catalyst.expressions.InputFileBlockStart;
import org.apache.spark.sql.catalyst.expressions.InputFileName;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.execution.ProjectExec;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.SparkStrategy;

/**
 * Plans a {@link BatchesPlan}, with any projection above it that only picks and renames columns,
 * and a Parquet write straight above those.
 */
final class BatchesStrategy extends SparkStrategy {
  private static final Set<SparkSessionExtensions> REGISTERED =
      Collections.newSetFromMap(new WeakHashMap<>());

  /**
   * Adds the strategy to a running session, which reads its extensions anew for each query and
   * shares them with its clones, such as a stream's. {@code step} is planned once as a trial, so
   * that a Spark with other internals fails now.
   */
  static synchronized void register(SparkSession spark, BatchesPlan step) {
    SparkSessionExtensions extensions = Shim.extensions(spark);
    if (!REGISTERED.contains(extensions)) {
      BatchesStrategy strategy = new BatchesStrategy();
      strategy.apply(step);
      extensions.injectPlannerStrategy(session -> strategy);
      REGISTERED.add(extensions);
    }
  }

  @Override
  public scala.collection.immutable.List<SparkPlan> apply(LogicalPlan plan) {
    refuseFileNames(plan);
    SparkPlan write;
    try {
      write = ColumnarParquetFormat.plan(plan, query -> step(query).nonEmpty(), this::planLater);
    } catch (LinkageError otherInternals) {
      write = null;
    }
    return write == null ? step(plan) : Scala.seq(List.of(write));
  }

  private scala.collection.immutable.List<SparkPlan> step(LogicalPlan plan) {
    List<Attribute> picked = Scala.list(plan.output());
    LogicalPlan node = plan;
    if (plan instanceof Project project) {
      node = project.child();
      picked =
          Scala.list(project.projectList()).stream()
              .map(column -> column instanceof Alias alias ? alias.child() : column)
              .filter(Attribute.class::isInstance)
              .map(Attribute.class::cast)
              .toList();
    }
    if (!(node instanceof BatchesPlan step) || picked.size() != plan.output().size()) {
      return Scala.seq(List.of());
    }
    Map<ExprId, Integer> made = new HashMap<>();
    Scala.list(step.output()).forEach(column -> made.put(column.exprId(), made.size()));
    SparkPlan input = planLater(step.child);
    if (!ids(step.inputs).equals(ids(step.child.output()))) {
      input =
          new ProjectExec(Scala.seq(List.<NamedExpression>copyOf(Scala.list(step.inputs))), input);
    }
    List<Integer> indices =
        picked.stream().map(column -> requireNonNull(made.get(column.exprId()))).toList();
    return Scala.seq(List.of(new BatchesExec(step.call, indices, plan.output(), input)));
  }

  /** Spark would give every row of a batch the file that was read last. */
  private static void refuseFileNames(LogicalPlan plan) {
    if (Scala.list(plan.expressions()).stream().noneMatch(BatchesStrategy::namesFile)) {
      return;
    }
    for (LogicalPlan node = plan; node.children().size() == 1; node = node.children().head()) {
      if (node instanceof BatchesPlan) {
        throw new TensorException(
            "input_file_name() and input_file_block_*() cannot follow a batch UDF, a preprocessor or a prediction, since a batch may span files. Select them as columns before that step.");
      }
    }
  }

  private static boolean namesFile(Expression expression) {
    return expression instanceof InputFileName
        || expression instanceof InputFileBlockStart
        || expression instanceof InputFileBlockLength
        || Scala.list(expression.children()).stream().anyMatch(BatchesStrategy::namesFile);
  }

  private static List<ExprId> ids(scala.collection.Seq<Attribute> columns) {
    return Scala.list(columns).stream().map(Attribute::exprId).toList();
  }
}
