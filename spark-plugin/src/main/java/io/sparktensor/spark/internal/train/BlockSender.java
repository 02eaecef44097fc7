package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.load.RowReader;
import io.sparktensor.spark.internal.compat.DriverChannel;
import java.io.Serial;
import java.io.Serializable;
import java.util.Iterator;
import java.util.zip.CRC32C;
import org.apache.spark.TaskContext;
import scala.runtime.AbstractFunction1;

/**
 * The task that streams one partition to a {@link BlockInbox}. Each message carries a checksum of
 * the blocks before it, so that the driver can tell whether a second attempt is reading the same
 * rows.
 */
final class BlockSender extends AbstractFunction1<scala.collection.Iterator<RowReader>, Boolean>
    implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  /** Sent after the last block. */
  private static final byte[] END = {};

  private final String channel;
  private final LoaderSpec load;
  private final int partition;
  private final long skip;

  /**
   * The first {@code skip} blocks have arrived already, and are only read for their checksum.
   *
   * @param partition its place in the order of the pass
   */
  BlockSender(String channel, LoaderSpec load, int partition, long skip) {
    this.channel = channel;
    this.load = load;
    this.partition = partition;
    this.skip = skip;
  }

  /** Returns false if the driver told it to stop. */
  @Override
  public Boolean apply(scala.collection.Iterator<RowReader> only) {
    DriverChannel.Sender driver = new DriverChannel.Sender(channel);
    CRC32C checksum = new CRC32C();
    long number = 0;
    for (Iterator<byte[]> blocks = load.encoded(only.next(), TaskContext.getPartitionId());
        blocks.hasNext();
        number++) {
      byte[] bytes = blocks.next();
      if (number >= skip && !driver.ask(partition, number, checksum.getValue(), bytes)) {
        return false;
      }
      checksum.update(bytes);
    }
    return driver.ask(partition, number, checksum.getValue(), END);
  }
}
