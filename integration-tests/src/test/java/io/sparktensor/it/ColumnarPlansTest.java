package io.sparktensor.it;

import static org.apache.spark.sql.functions.col;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Batch;
import io.sparktensor.TensorFunction;
import io.sparktensor.spark.TensorMapper;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/**
 * Batch UDFs on columns: what fuses, and that any plan gives the rows that it gives on {@code
 * Row}s.
 */
@Tag("line")
class ColumnarPlansTest extends SparkSuite {
  private static final String SETTING = "spark.tensor.columnarUdfs";

  /** The first five are read by the direct scan. */
  private static final List<String> COLUMNS =
      List.of(
          "tensor(array(id, -id, 7, id % 3), array(2, 2), 'float32') AS x",
          "if(id % 11 = 0, null, tensor_as_ragged(sequence(0, id % 4))) AS bag",
          "if(id % 5 = 0, null, 'é' || id) AS word",
          "if(id % 7 = 0, null, array(float(id), if(id % 3 = 0, null, 0.5F))) AS floats",
          "if(id % 13 = 0, null, id % 2 = 0) AS even",
          "if(id % 3 = 0, null, cast(id / 7 AS decimal(30, 9))) AS wide",
          "if(id % 4 = 0, null, cast(id AS decimal(9, 2))) AS narrow",
          "named_struct('day', date_add(date'2020-01-01', int(id)), 'tags', map(id, array('a', null))) AS nested",
          "timestamp_micros(id) AS time");

  @AfterEach
  void defaults() {
    spark().conf().unset(SETTING);
    spark().conf().unset("spark.sql.adaptive.enabled");
    spark().catalog().clearCache();
  }

  private Dataset<Row> stored() {
    return throughParquet(
        spark()
            .range(0, 90, 1, 3)
            .selectExpr(Stream.concat(Stream.of("id"), COLUMNS.stream()).toArray(String[]::new)));
  }

  /** Each gives a row the same result in any batch. */
  private static Dataset<Row> mapped(Dataset<Row> frame, Random random) {
    TensorMapper mapper =
        TensorMapper.of(frame)
            .batchSize(1 + random.nextInt(40))
            .maxBatchBytes(random.nextBoolean() ? 700 : 1 << 20);
    TensorFunction<Batch, Batch> function =
        switch (random.nextInt(7)) {
          case 0 -> batch -> batch;
          case 1 -> batch -> batch.with("x", batch.tensor("x").add(batch.tensor("x")));
          case 2 ->
              batch ->
                  batch
                      .with("x", batch.tensor("x").slice(2, 0, 2))
                      .with("id", batch.tensor("id").add(1));
          case 3 ->
              batch ->
                  batch.with(
                      "bag", batch.ragged("bag").withValues(batch.ragged("bag").values().add(1)));
          case 4 -> batch -> batch.with("bag", batch.tensors("bag"));
          case 5 ->
              batch -> {
                long[] ids = batch.tensor("id").toLongArray();
                return batch.take(
                    IntStream.range(0, 2 * ids.length)
                        .map(i -> i / 2)
                        .filter(i -> ids[i] % 3 != 0)
                        .toArray());
              };
          default ->
              batch ->
                  batch.withValues(
                      "word",
                      batch.values("word", String.class).stream().map(word -> word + "!").toList());
        };
    StructType nullable = new StructType();
    for (StructField field : frame.schema().fields()) {
      nullable = nullable.add(field.name(), field.dataType(), true, field.metadata());
    }
    return mapper.schema(nullable).mapBatches(function);
  }

  private static Dataset<Row> plan(Dataset<Row> table, long seed) {
    Random random = new Random(seed);
    Dataset<Row> frame =
        random.nextBoolean() ? table : table.drop("wide", "narrow", "nested", "time");
    for (int step = 0; step < 4; step++) {
      Dataset<Row> before = frame;
      frame =
          switch (random.nextInt(14)) {
            case 0 -> frame.where(col("id").mod(4).notEqual(1));
            case 1 -> frame.repartition(2, col("id"));
            case 2 -> frame.union(frame).coalesce(1);
            case 3 -> frame.cache();
            case 4 ->
                frame
                    .as("a")
                    .join(frame.as("b"), col("a.id").equalTo(col("b.id").plus(3)))
                    .select("b.*");
            case 5 -> frame.join(frame.select("id").distinct().orderBy("id").limit(50), "id");
            case 6 ->
                frame.select(
                    Stream.of(frame.columns()).sorted().map(before::col).toArray(Column[]::new));
            default -> frame;
          };
      frame = mapped(frame, random);
    }
    return frame;
  }

  @Test
  void randomPlansGiveTheSameRowsEitherWay() {
    Dataset<Row> table = stored();
    for (int seed = 0; seed < Integer.getInteger("plans", 8); seed++) {
      spark().conf().set("spark.sql.adaptive.enabled", seed % 4 != 0);
      Map<Boolean, List<String>> rows = new HashMap<>();
      for (boolean columnar : List.of(true, false)) {
        spark().conf().set(SETTING, columnar);
        Dataset<Row> frame = plan(table, seed);
        assertThat(frame.queryExecution().analyzed().toString().contains("TensorBatches"))
            .isEqualTo(columnar);
        rows.put(
            columnar,
            Stream.concat(
                    Stream.of(frame.schema().json()),
                    frame
                        .selectExpr("*", "hex(tensor_to_cell(x))", "hex(tensor_to_cell(bag))")
                        .collectAsList()
                        .stream()
                        .map(Row::toString)
                        .sorted())
                .toList());
        spark().catalog().clearCache();
      }
      assertThat(rows.get(true))
          .as("seed %d", seed)
          .hasSizeGreaterThan(1)
          .isEqualTo(rows.get(false));
    }
  }

  @Test
  void stepsFuseWithTheScanWithEachOtherAndWithALoader() {
    Dataset<Row> scan = stored().where("id >= 30").select("id", "x");
    Dataset<Row> once =
        Tensors.mapBatches(scan, 8, batch -> batch.with("y", batch.tensor("x").add(1)));
    Dataset<Row> twice = Tensors.mapBatches(once.select("y", "id"), 16, batch -> batch.drop("id"));
    assertThat(twice.collectAsList()).hasSize(60);
    SparkPlan plan = twice.queryExecution().executedPlan();
    assertThat(plan.toString())
        .containsSubsequence(
            "TensorBatches a Java function on the columns of the step before",
            "TensorBatches a Java function on a direct scan",
            "GreaterThanOrEqual(id,30)",
            "ReadSchema: struct<id:bigint,x:");
    assertThat(plan.children().head().metrics().apply("numScannedRows").value()).isEqualTo(60);
    TorchLoader loader = TorchLoader.of(twice).batchSize(60);
    assertThat(tensors(loader, "y").get(0).getDouble(59, 0, 0)).isEqualTo(90);
    assertThat(loader.stats().route()).isEqualTo("the columns of the step before");
  }

  @Test
  void aLoaderAfterAnOffsetGetsTheRestOfABlock() {
    Dataset<Row> mapped = Tensors.mapBatches(spark().range(0, 20, 1, 1), 8, batch -> batch);
    assertThat(tensors(TorchLoader.of(mapped.offset(5)), "id").get(0).toLongArray())
        .containsExactly(LongStream.range(5, 20).toArray());
  }

  /** As on a managed runtime whose Catalyst differs. */
  @Test
  void whereOurNodesDoNotLoadAStepIsPlannedOnRows() throws Exception {
    URL jar = TensorMapper.class.getProtectionDomain().getCodeSource().getLocation();
    try (URLClassLoader loader =
        new URLClassLoader(new URL[] {jar}, getClass().getClassLoader()) {
          @Override
          protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            if (name.endsWith(".BatchesExec") || name.endsWith(".BatchesPlan")) {
              throw new NoClassDefFoundError(name);
            }
            Class<?> known = findLoadedClass(name);
            return known != null
                ? known
                : name.startsWith("io.sparktensor.spark.")
                    ? findClass(name)
                    : super.loadClass(name, resolve);
          }
        }) {
      Class<?> mappers = loader.loadClass(TensorMapper.class.getName());
      Dataset<Row> ids = spark().range(3).toDF();
      Object mapper = mappers.getMethod("of", Dataset.class).invoke(null, ids);
      mapper = mappers.getMethod("schema", StructType.class).invoke(mapper, ids.schema());
      TensorFunction<Batch, Batch> same = batch -> batch;
      Dataset<?> mapped =
          (Dataset<?>) mappers.getMethod("mapBatches", TensorFunction.class).invoke(mapper, same);
      assertThat(mapped.queryExecution().analyzed().toString()).contains("MapPartitions");
    }
  }

  @Test
  void aViewOfAStepIsPlannedInAnotherSession() throws Exception {
    Tensors.mapBatches(spark().range(5), 2, batch -> batch).createGlobalTempView("mapped");
    assertThat(
            spark()
                .newSession()
                .sql(
                    "WITH t AS (SELECT * FROM global_temp.mapped) SELECT * FROM t a WHERE EXISTS (SELECT 1 FROM t b WHERE b.id = a.id + 2)")
                .count())
        .isEqualTo(3);
  }
}
