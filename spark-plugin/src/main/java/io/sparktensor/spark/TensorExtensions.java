package io.sparktensor.spark;

import io.sparktensor.spark.internal.source.snapshot.SnapshotRule;
import io.sparktensor.spark.internal.sql.functions.SqlFunctions;
import io.sparktensor.torch.internal.Telemetry;
import io.sparktensor.udt.internal.TensorFields;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.SparkSessionExtensionsProvider;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.runtime.BoxedUnit;

/**
 * Sets a new {@code SparkSession} up for tensors. Spark finds it by itself when the jar is on the
 * class path; it can also be named in {@code spark.sql.extensions}.
 */
public final class TensorExtensions implements SparkSessionExtensionsProvider {
  private static final Logger LOG = LoggerFactory.getLogger(TensorExtensions.class);

  @Override
  public BoxedUnit apply(SparkSessionExtensions extensions) {
    TensorFields.register();
    Telemetry.optOut();
    try {
      SqlFunctions.inject(extensions);
    } catch (LinkageError e) {
      LOG.warn("This Spark lacks classes that spark-tensor needs for its SQL functions.", e);
    }
    try {
      SnapshotRule.inject(extensions);
    } catch (LinkageError e) {
      LOG.warn("This Spark lacks classes that format(\"tensor\") needs for snapshots.", e);
    }
    return BoxedUnit.UNIT;
  }
}
