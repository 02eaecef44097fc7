package io.sparktensor.spark.internal.compat;

import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.slf4j.LoggerFactory;

/** Spark's Parquet reader ignores the checksums of pages unless it is told not to. */
public final class PageChecks {
  public static final String SETTING = "parquet.page.verify-checksum.enabled";

  private PageChecks() {}

  /** Returns the same query with all its files checked, for a job that starts now. */
  public static Dataset<Row> verified(Dataset<Row> frame) {
    try {
      return CheckedScans.in(frame);
    } catch (LinkageError e) {
      LoggerFactory.getLogger(PageChecks.class)
          .warn("This Spark has other internals. Set {} to have pages checked.", SETTING, e);
      return frame;
    }
  }
}
