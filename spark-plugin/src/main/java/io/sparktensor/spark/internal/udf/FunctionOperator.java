package io.sparktensor.spark.internal.udf;

import io.sparktensor.Internals;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.column.PullIterator;
import java.util.Iterator;
import org.apache.spark.sql.types.StructType;

/**
 * Runs a function in the JVM.
 *
 * @param sampled whether the result's schema came from a sample run, and not from the user
 */
record FunctionOperator(
    BatchFunction function, BatchOptions batching, StructType result, boolean sampled)
    implements Operator {
  @Override
  public String name() {
    return function.name();
  }

  @Override
  public PullIterator<Block> open(PullIterator<Block> input) {
    BatchReader reader = new BatchReader(batching, input, function);
    ResultBlocks results =
        new ResultBlocks(result, sampled, batching.blocksOf(result), reader.pool());
    Iterator<Block> blocks =
        PullIterator.flatten(
            () ->
                reader.next(
                    (given, outputs) ->
                        outputs.stream()
                            .filter(output -> output.rows() > 0)
                            .map(output -> results.write(Internals.columns(output), given))
                            .toList()));
    return () -> blocks.hasNext() ? blocks.next() : null;
  }
}
