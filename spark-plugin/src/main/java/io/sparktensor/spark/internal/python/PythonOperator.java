package io.sparktensor.spark.internal.python;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.spark.internal.udf.BatchOptions;
import io.sparktensor.spark.internal.udf.Operator;
import java.util.Arrays;
import java.util.Set;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * Runs a Python function.
 *
 * @param function an RDD over {@link PythonWorker.Sockets}
 * @param kept the input's columns that go around the function, and so never leave the JVM
 */
record PythonOperator(RDD<?> function, BatchOptions batching, StructType result, Set<String> kept)
    implements Operator {
  @Override
  public String name() {
    return "a Python function";
  }

  /** Small batches travel in groups, since a round trip costs more than their bytes do. */
  @Override
  public long blockBytes() {
    return 1 << 20;
  }

  @Override
  public PullIterator<Block> open(PullIterator<Block> input) {
    return new PythonBlocks(this, input);
  }

  /** Returns the block schema of the columns that cross the socket. */
  BlockSchema withoutKept(StructType schema) {
    return batching.blocksOf(
        new StructType(
            Arrays.stream(schema.fields())
                .filter(field -> !kept.contains(field.name()))
                .toArray(StructField[]::new)));
  }
}
