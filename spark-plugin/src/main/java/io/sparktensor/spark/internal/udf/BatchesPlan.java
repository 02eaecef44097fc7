package io.sparktensor.spark.internal.udf;

import io.sparktensor.spark.internal.compat.CaseClass;
import io.sparktensor.spark.internal.compat.Plans;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.compat.Shim;
import io.sparktensor.spark.internal.schema.Schemas;
import java.io.Serial;
import java.io.Serializable;
import java.util.List;
import java.util.Objects;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.AttributeSet;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.jspecify.annotations.Nullable;

/**
 * An {@link Operator} in a logical plan. Catalyst moves nothing across it, since that would change
 * its batches.
 */
public final class BatchesPlan extends LogicalPlan implements CaseClass {
  final Call call;
  final scala.collection.immutable.List<Attribute> inputs;
  private final scala.collection.immutable.List<Attribute> output;
  final LogicalPlan child;

  /** One use of an operator. Functions cannot be compared, so it equals only itself. */
  public static final class Call implements Serializable {
    @Serial private static final long serialVersionUID = 1;

    final Operator operator;
    final boolean streaming;

    private Call(Operator operator, boolean streaming) {
      this.operator = operator;
      this.streaming = streaming;
    }

    @Override
    public String toString() {
      return operator.name();
    }
  }

  public BatchesPlan(
      Call call,
      scala.collection.Seq<Attribute> inputs,
      scala.collection.Seq<Attribute> output,
      LogicalPlan child) {
    this.call = call;
    this.inputs = inputs.toList();
    this.output = output.toList();
    this.child = child;
  }

  public static Dataset<Row> of(Dataset<Row> frame, Operator operator) {
    LogicalPlan input = frame.queryExecution().commandExecuted();
    BatchesPlan step =
        new BatchesPlan(
            new Call(operator, frame.isStreaming()),
            input.output(),
            Scala.seq(Plans.attributes(operator.result())),
            input);
    BatchesStrategy.register(frame.sparkSession(), step);
    // Spark renews the aliases of one side of a self-join, and not the output of a node that it
    // does not know.
    return Schemas.aliased(Shim.frame(frame.sparkSession(), step), operator.result());
  }

  @Override
  public scala.collection.immutable.List<Attribute> output() {
    return output;
  }

  @Override
  public AttributeSet producedAttributes() {
    return outputSet();
  }

  @Override
  public String nodeName() {
    return "TensorBatches";
  }

  @Override
  public scala.collection.immutable.List<LogicalPlan> children() {
    return Scala.seq(List.of(child));
  }

  @SuppressWarnings("MissingOverride") // This overrides in Scala 2.12, and the next one in 2.13.
  public LogicalPlan withNewChildrenInternal(scala.collection.IndexedSeq<LogicalPlan> others) {
    return new BatchesPlan(call, inputs, output, others.head());
  }

  @SuppressWarnings("MissingOverride")
  public LogicalPlan withNewChildrenInternal(
      scala.collection.immutable.IndexedSeq<LogicalPlan> others) {
    return new BatchesPlan(call, inputs, output, others.head());
  }

  @Override
  public List<Object> constructorArguments() {
    return List.of(call, inputs, output, child);
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof BatchesPlan that
        && constructorArguments().equals(that.constructorArguments());
  }

  @Override
  public int hashCode() {
    return Objects.hash(call, child);
  }
}
