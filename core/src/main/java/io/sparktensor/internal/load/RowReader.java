package io.sparktensor.internal.load;

import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.block.LinkedFiles;
import java.util.OptionalLong;
import org.jspecify.annotations.Nullable;

/** One partition of a query, which the engine writes into blocks. */
public interface RowReader {
  /**
   * Adds up to {@code rows} rows, possibly none, and stops once the block has {@code bytes} bytes.
   * Returns false at the end and from then on.
   */
  boolean read(BlockBuilder block, int rows, long bytes, @Nullable Records records);

  /**
   * Passes over all rows of a new reader, and returns their number. If only reading them would tell
   * that, it does nothing.
   */
  default OptionalLong skipAll() {
    return OptionalLong.empty();
  }

  /**
   * Lets a new reader leave tensors in their files, and returns it. Its blocks are then only for a
   * spool that holds {@code files}.
   */
  default RowReader linking(LinkedFiles files) {
    return this;
  }

  /**
   * Receives each row in Spark's own binary form. Its size decides the order of a shuffle buffer,
   * and its bytes the fingerprint in states of version 1.
   */
  interface Records {
    /** Returns whether {@link #add} reads the bytes. If not, it may be given an empty array. */
    boolean needsBytes();

    void add(byte[] bytes, int length);
  }
}
