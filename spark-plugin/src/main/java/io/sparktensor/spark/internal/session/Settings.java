package io.sparktensor.spark.internal.session;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import org.apache.spark.network.util.JavaUtils;
import org.apache.spark.sql.SparkSession;

/** The {@code spark.tensor.*} settings. They are read on the driver, when a call is made. */
public final class Settings {
  private static final String MAX_TASK_MEMORY = "spark.tensor.maxTaskMemory";

  public static final String DIRECT_SCAN = "spark.tensor.directScan";

  public static final String COLUMNAR_UDFS = "spark.tensor.columnarUdfs";

  private Settings() {}

  public static long maxTaskMemory(SparkSession spark) {
    String text = spark.conf().get(MAX_TASK_MEMORY, "8g");
    try {
      return Checks.atLeast(MAX_TASK_MEMORY, JavaUtils.byteStringAsBytes(text), 1);
    } catch (NumberFormatException e) {
      throw new TensorException(
          "%s is \"%s\". Give a size such as 512m or 8g.".formatted(MAX_TASK_MEMORY, text), e);
    }
  }

  /** Spark encrypts its own local files if it is told to, and a mapped spool cannot be. */
  public static void checkSpoolAllowed(SparkSession spark) {
    if (spark.sparkContext().getConf().getBoolean("spark.io.encryption.enabled", false)
        && !Boolean.parseBoolean(spark.conf().get("spark.tensor.allowUnencryptedSpool", "false"))) {
      throw new TensorException(
          "spark.io.encryption.enabled is on, but the loader's spool is not encrypted. If the local disks are, set spark.tensor.allowUnencryptedSpool to true.");
    }
  }

  public static boolean mapsColumns(SparkSession spark) {
    return Boolean.parseBoolean(spark.conf().get(COLUMNAR_UDFS, "true"));
  }

  public static boolean writesColumns(SparkSession spark) {
    return Boolean.parseBoolean(spark.conf().get("spark.tensor.columnarWrites", "true"));
  }

  public static boolean scansDirectly(SparkSession spark) {
    return Boolean.parseBoolean(spark.conf().get(DIRECT_SCAN, "true"));
  }
}
