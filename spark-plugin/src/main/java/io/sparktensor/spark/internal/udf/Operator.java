package io.sparktensor.spark.internal.udf;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.column.PullIterator;
import java.io.Serializable;
import org.apache.spark.sql.types.StructType;

/**
 * A batch UDF, preprocessor or prediction, as a function from blocks to blocks. Whoever takes a
 * block releases it.
 */
public interface Operator extends Serializable {
  /** Returns what {@code explain()} shows. */
  String name();

  BatchOptions batching();

  StructType result();

  /** Returns the size up to which small batches are read as one block. */
  default long blockBytes() {
    return 32 << 10;
  }

  /** Starts on the running task's partition. */
  PullIterator<Block> open(PullIterator<Block> input);
}
