import org.apache.spark.sql.SparkSession;

/**
 * Prints a Delta table. SharedTablesTest runs it with nothing of spark-tensor on the class path.
 */
final class PlainSpark {
  private PlainSpark() {}

  public static void main(String[] arguments) {
    System.out.println("our jar: " + ClassLoader.getSystemResource("io/sparktensor/Tensor.class"));
    SparkSession spark =
        SparkSession.builder()
            .master("local[1]")
            .config("spark.ui.enabled", false)
            .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
            .config(
                "spark.sql.catalog.spark_catalog",
                "org.apache.spark.sql.delta.catalog.DeltaCatalog")
            .config("spark.databricks.delta.snapshotPartitions", 1)
            .getOrCreate();
    spark
        .read()
        .format("delta")
        .load(arguments[0])
        .toJSON()
        .collectAsList()
        .forEach(System.out::println);
    spark.stop();
  }
}
