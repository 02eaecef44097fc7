package io.sparktensor.internal.load;

import io.sparktensor.internal.block.BlockBuilder;
import org.jspecify.annotations.Nullable;

/** One partition of a query, which the engine writes into blocks. */
public interface RowReader {
  /**
   * Adds up to so many rows, or none, and stops once the block has so many bytes. Returns false at
   * the end and from then on.
   */
  boolean read(BlockBuilder block, int rows, long bytes, @Nullable Records records);

  /** Sees each row as the engine's own record, on which released orders and states depend. */
  interface Records {
    /** If not, the array may be empty. */
    boolean needsBytes();

    void add(byte[] bytes, int length);
  }
}
