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
          ThisJar.ARTIFACT);

  private RightJar() {}

  public static void require() {
    if (PROBLEM != null) {
      throw new TensorException(PROBLEM);
    }
  }

  static @Nullable String problem(String spark, String scala, String built) {
    String needed = artifact(spark, scala);
    if (built.equals(needed)) {
      return null;
    }
    return "This jar is %s, and this is Spark %s on Scala %s. %s"
        .formatted(
            built,
            spark,
            scala,
            needed != null
                ? "Take " + needed + " in its place."
                : "There are jars only for Spark 4, and for Spark 3.5 on Scala 2.12 or 2.13.");
  }

  private static @Nullable String artifact(String spark, String scala) {
    if (spark.startsWith("3.5.") && scala.startsWith("2.12.")) {
      return "spark-tensor_2.12";
    }
    if (spark.startsWith("3.5.") && scala.startsWith("2.13.")) {
      return "spark-tensor_3.5_2.13";
    }
    return spark.startsWith("4.") && scala.startsWith("2.13.") ? "spark-tensor_2.13" : null;
  }
}
