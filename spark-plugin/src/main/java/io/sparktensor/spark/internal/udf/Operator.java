package io.sparktensor.spark.internal.udf;

import io.sparktensor.internal.column.Source;
import io.sparktensor.internal.dataset.Block;
import java.io.Serializable;
import org.apache.spark.sql.types.StructType;

/** One step of a plan, from blocks to blocks. Whoever takes a block releases it. */
public interface Operator extends Serializable {
  /** Returns what {@code explain()} shows. */
  String name();

  Batching batching();

  StructType result();

  /** Returns the size up to which small batches are read as one block. */
  default long blockBytes() {
    return 32 << 10;
  }

  /** Starts on the running task's partition. */
  Source<Block> open(Source<Block> input);
}
