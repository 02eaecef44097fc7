package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.load.RowReader;
import io.sparktensor.spark.internal.compat.DriverChannel;
import java.io.Serializable;
import java.util.Iterator;
import java.util.zip.CRC32C;
import org.apache.spark.TaskContext;
import scala.Function1;

/**
 * The task that streams one partition to a {@link BlockInbox}. Each message carries a checksum of
 * the blocks before it, so that the driver can tell whether a second attempt is reading the same
 * rows.
 *
 * @param partition its place in the order of the pass
 * @param skip how many blocks have arrived already, and are read only for their checksum
 */
record BlockSender(String channel, DataFrameLoaderSpec spec, int partition, long skip)
    implements Function1<scala.collection.Iterator<RowReader>, Boolean>, Serializable {
  /** Sent after the last block. */
  private static final byte[] END = {};

  /** Returns false if the driver told it to stop. */
  @Override
  public Boolean apply(scala.collection.Iterator<RowReader> only) {
    DriverChannel.Sender driver = new DriverChannel.Sender(channel);
    CRC32C checksum = new CRC32C();
    long number = 0;
    for (Iterator<byte[]> blocks = spec.encoded(only.next(), TaskContext.getPartitionId());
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
