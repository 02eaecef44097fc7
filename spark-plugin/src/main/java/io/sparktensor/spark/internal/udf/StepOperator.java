package io.sparktensor.spark.internal.udf;

import io.sparktensor.internal.column.Flattening;
import io.sparktensor.internal.column.Source;
import io.sparktensor.internal.dataset.Block;
import io.sparktensor.internal.face.Faces;
import java.util.Iterator;
import org.apache.spark.sql.types.StructType;

/**
 * Runs a function in the JVM.
 *
 * @param sampled whether the result's schema came from a sample run, and not from the user
 */
record StepOperator(Step step, Batching batching, StructType result, boolean sampled)
    implements Operator {
  @Override
  public String name() {
    return step.name();
  }

  @Override
  public Source<Block> open(Source<Block> input) {
    BatchReader reader = new BatchReader(batching, input, step);
    ResultBlocks results =
        new ResultBlocks(result, sampled, batching.blocksOf(result), reader.pool());
    Iterator<Block> blocks =
        Flattening.of(
            () ->
                reader.next(
                    (given, outputs) ->
                        outputs.stream()
                            .filter(output -> output.rows() > 0)
                            .map(output -> results.write(Faces.table(output), given))
                            .toList()));
    return () -> blocks.hasNext() ? blocks.next() : null;
  }
}
