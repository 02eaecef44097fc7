package io.sparktensor.spark.internal.compat;

import io.sparktensor.TensorException;
import org.jspecify.annotations.Nullable;

/**
 * Detects a jar that was built for another Spark or Scala, which would fail later on some missing
 * method.
 */
public final class RightJar {
  private static final @Nullable String PROBLEM =
      problem(
          org.apache.spark.package$.MODULE$.SPARK_VERSION(),
          scala.util.Properties.versionNumberString(),
          Shim.SCALA);

  private RightJar() {}

  public static void require() {
    if (PROBLEM != null) {
      throw new TensorException(PROBLEM);
    }
  }

  static @Nullable String problem(String spark, String scala, String built) {
    String needed = spark.startsWith("4.") ? "2.13" : spark.startsWith("3.5.") ? "2.12" : null;
    boolean exists = needed != null && scala.startsWith(needed + ".");
    if (exists && built.equals(needed)) {
      return null;
    }
    return "This jar is spark-tensor_%s, and this is Spark %s on Scala %s. %s"
        .formatted(
            built,
            spark,
            scala,
            exists
                ? "Take spark-tensor_" + needed + " in its place."
                : "There are jars only for Spark 4 on Scala 2.13, and Spark 3.5 on Scala 2.12.");
  }
}
