package io.sparktensor.spark.internal.udf;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.spark.internal.compat.CaseClass;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.compat.Shim;
import io.sparktensor.spark.internal.source.scan.FusedRows;
import io.sparktensor.spark.internal.source.scan.QueryRows;
import io.sparktensor.spark.internal.source.values.BlockRows;
import java.io.Serial;
import java.io.Serializable;
import java.util.List;
import java.util.Objects;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.RDD;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.AttributeSet;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.metric.SQLMetric;
import org.apache.spark.sql.execution.metric.SQLMetrics;
import org.apache.spark.util.TaskCompletionListener;
import org.jspecify.annotations.Nullable;
import scala.Function1;
import scala.reflect.ClassTag$;

/** Runs an {@link Operator}. It makes Spark rows only if its parent is not another such node. */
public final class BatchesExec extends SparkPlan implements CaseClass, QueryRows.InColumns {
  @Serial private static final long serialVersionUID = 1;
  private static final String ROWS = "numOutputRows";
  private static final String SCANNED = "numScannedRows";

  private final BatchesPlan.Call call;
  private final List<Integer> indices;
  private final scala.collection.immutable.List<Attribute> output;
  private final SparkPlan child;
  private scala.collection.immutable.@Nullable Map<String, SQLMetric> metrics;

  /** {@code indices} are those of the output among the operator's columns. */
  public BatchesExec(
      BatchesPlan.Call call,
      List<Integer> indices,
      scala.collection.Seq<Attribute> output,
      SparkPlan child) {
    this.call = call;
    this.indices = indices;
    this.output = output.toList();
    this.child = child;
  }

  /** Returns the blocks of each partition. */
  static JavaRDD<PullIterator<Block>> blocks(
      QueryRows query, BatchOptions input, long blockBytes, QueryRows.StatsFactory meters) {
    return query
        .readers(meters)
        .map(
            reader ->
                reader instanceof FusedRows fused
                    ? fused.blocks(input.blocksOf(input.schema()))
                    : new BatchBlocks(reader, input, blockBytes));
  }

  private QueryRows input() {
    return QueryRows.of(
        Shim.session(this), child, call.operator.batching().schema(), call.streaming);
  }

  @Override
  public RDD<InternalRow> doExecute() {
    Operator operator = call.operator;
    SQLMetric scanned = longMetric(SCANNED);
    int slot = StatsCounter.names().indexOf("scan rows");
    QueryRows.StatsFactory meters =
        () -> new StatsCounter((index, amount) -> scanned.add(index == slot ? amount : 0));
    Run run =
        new Run(operator, indices.stream().mapToInt(Integer::intValue).toArray(), longMetric(ROWS));
    RDD<InternalRow> rows =
        blocks(input(), operator.batching(), operator.blockBytes(), meters)
            .rdd()
            .mapPartitions(run, false, ClassTag$.MODULE$.apply(InternalRow.class));
    ResourceProfile resources = operator.batching().resources();
    return resources == null ? rows : rows.withResources(resources);
  }

  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  private record Run(Operator operator, int[] indices, SQLMetric rows)
      implements Function1<
              scala.collection.Iterator<PullIterator<Block>>,
              scala.collection.Iterator<InternalRow>>,
          Serializable {
    @Override
    public scala.collection.Iterator<InternalRow> apply(
        scala.collection.Iterator<PullIterator<Block>> only) {
      BlockRows result =
          new BlockRows(operator.open(only.next()), operator.result(), indices, rows::add);
      // Last, so that it comes before the memory is freed. Another thread may be reading.
      TaskContext.get().addTaskCompletionListener((TaskCompletionListener) task -> result.end());
      result.offerToWriter();
      return result;
    }
  }

  @Override
  public synchronized scala.collection.immutable.Map<String, SQLMetric> metrics() {
    if (metrics == null) {
      metrics =
          new scala.collection.immutable.Map.Map2<>(
              ROWS, SQLMetrics.createMetric(sparkContext(), "number of output rows"),
              SCANNED, SQLMetrics.createMetric(sparkContext(), "rows from the direct scan"));
    }
    return metrics;
  }

  @Override
  public scala.collection.Iterator<Object> stringArgs() {
    String route = Shim.session(this) == null ? "its input" : input().route();
    return Scala.iterator(List.<Object>of(call + " on " + route, output).iterator());
  }

  @Override
  public String nodeName() {
    return "TensorBatches";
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
  public scala.collection.immutable.List<SparkPlan> children() {
    return Scala.seq(List.of(child));
  }

  @SuppressWarnings("MissingOverride") // This overrides in Scala 2.12, and the next one in 2.13.
  public SparkPlan withNewChildrenInternal(scala.collection.IndexedSeq<SparkPlan> others) {
    return new BatchesExec(call, indices, output, others.head());
  }

  @SuppressWarnings("MissingOverride")
  public SparkPlan withNewChildrenInternal(
      scala.collection.immutable.IndexedSeq<SparkPlan> others) {
    return new BatchesExec(call, indices, output, others.head());
  }

  @Override
  public List<Object> constructorArguments() {
    return List.of(call, indices, output, child);
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof BatchesExec that
        && constructorArguments().equals(that.constructorArguments());
  }

  @Override
  public int hashCode() {
    return Objects.hash(call, child);
  }
}
