package io.sparktensor.spark.internal.udf;

import io.sparktensor.spark.internal.session.Settings;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/** Chooses between the route on columns and the one that needs only Spark's public API. */
public final class ColumnarSupport {
  private static final AtomicBoolean WARNED = new AtomicBoolean();

  private ColumnarSupport() {}

  /** Returns null if the route on columns is turned off, or its classes do not load. */
  public static <T> @Nullable T attempt(Dataset<Row> frame, Supplier<T> plan) {
    try {
      return Settings.mapsColumns(frame.sparkSession()) ? plan.get() : null;
    } catch (LinkageError e) {
      if (!WARNED.getAndSet(true)) {
        LoggerFactory.getLogger(ColumnarSupport.class)
            .warn(
                "This Spark has other internals, so batch UDFs and prediction run on rows, which is slower.",
                e);
      }
      return null;
    }
  }
}
