package io.sparktensor.spark.internal.compat;

/** Says which of the jars this is. */
final class ThisJar {
  static final String ARTIFACT = "spark-tensor_3.5_2.13";

  private ThisJar() {}
}
