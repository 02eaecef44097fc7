package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.column.Workspace;
import io.sparktensor.internal.load.Framer;
import io.sparktensor.internal.load.Page;
import io.sparktensor.internal.load.Pager;
import io.sparktensor.internal.load.RecordCursor;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.spark.internal.compat.DriverChannel;
import io.sparktensor.spark.internal.session.Hosts;
import io.sparktensor.spark.internal.source.scan.UnsafeLayout;
import java.io.Serial;
import java.io.Serializable;
import java.util.zip.CRC32C;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import scala.runtime.AbstractFunction1;

/**
 * The task that streams one partition to a {@link PageInbox}. Each message carries a checksum of
 * the pages before it, so that the driver can tell whether a second attempt is reading the same
 * rows.
 */
final class PageSender extends AbstractFunction1<scala.collection.Iterator<RecordCursor>, Boolean>
    implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  /** Sent after the last page. */
  private static final byte[] END = {};

  private final String channel;
  private final StructType schema;
  private final Hosts hosts;
  private final @Nullable String key;
  private final int partition;
  private final long skip;

  /** The first {@code skip} pages have arrived already, and are only read for their checksum. */
  PageSender(
      String channel,
      StructType schema,
      Hosts hosts,
      @Nullable String key,
      int partition,
      long skip) {
    this.key = key;
    this.channel = channel;
    this.schema = schema;
    this.hosts = hosts;
    this.partition = partition;
    this.skip = skip;
  }

  /** Returns false if the driver told it to stop. */
  @Override
  public Boolean apply(scala.collection.Iterator<RecordCursor> only) {
    DriverChannel.Sender driver = new DriverChannel.Sender(channel);
    try (Workspace workspace = new Workspace(hosts.current(), 1, PageableMemory.INSTANCE)) {

      Pager pager =
          new Pager(
              new Framer(only.next(), new UnsafeLayout(schema), partition, key),
              workspace.pages(),
              Integer.MAX_VALUE);
      CRC32C checksum = new CRC32C();
      for (long number = 0; ; number++) {
        Page page = pager.next();
        if (page == null) {
          return driver.ask(partition, number, checksum.getValue(), END);
        }
        byte[] bytes = page.toBytes();
        page.release();
        if (number >= skip && !driver.ask(partition, number, checksum.getValue(), bytes)) {
          return false;
        }
        checksum.update(bytes);
      }
    }
  }
}
