package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.expr;
import static org.apache.spark.sql.functions.lit;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.ImageMode;
import io.sparktensor.Interpolation;
import io.sparktensor.Tensor;
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.TensorFunctions;
import io.sparktensor.spark.Tensors;
import java.io.IOException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.spark.SparkConf;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("line")
class FunctionsTest extends SparkSuite {
  private static final Path PAGE = Path.of(System.getProperty("root"), "docs/reference/sql.md");
  private static final Pattern DESCRIPTION =
      Pattern.compile("Usage: (.*?) - ([^\n]*).*> SELECT (.*);\\s*([^\n]*)", Pattern.DOTALL);
  private static final Tensor SQUARE = longs(1, 2, 3, 4).reshape(2, 2);

  @Override
  public SparkConf conf() {
    return super.conf()
        .set("spark.sql.codegen.fallback", "false")
        .set("spark.sql.codegen.factoryMode", "CODEGEN_ONLY");
  }

  private List<String> names() {
    return spark()
        .sql("SHOW FUNCTIONS LIKE 'tensor*|try_tensor*'")
        .as(Encoders.STRING())
        .collectAsList();
  }

  /** A fixed column x and a ragged column r, with a null row, stored so that nothing is folded. */
  private Dataset<Row> stored() {
    return throughParquet(
        Tensors.fromBatch(
            spark(),
            Batch.of("id", longs(0, 1, 2))
                .with(
                    "x",
                    Tensor.stack(List.of(SQUARE, SQUARE, SQUARE.multiply(3))),
                    Tensor.of(new boolean[] {true, false, true}))
                .with("r", Arrays.asList(longs(5, 6).reshape(1, 2), null, SQUARE))));
  }

  @Test
  void everyExampleHoldsAndTheReferencePageIsCurrent() throws IOException {
    StringBuilder reference =
        new StringBuilder("## Reference\n\n| function | | example | gives |\n|---|---|---|---|\n");
    StringBuilder usages = new StringBuilder();
    for (String name : names()) {
      Matcher described =
          DESCRIPTION.matcher(
              String.join(
                  "\n",
                  spark()
                      .sql("DESCRIBE FUNCTION EXTENDED " + name)
                      .as(Encoders.STRING())
                      .collectAsList()));
      assertThat(described.find()).as(name).isTrue();
      assertThat(
              spark()
                  .sql("SELECT " + described.group(3))
                  .toDF("result")
                  .selectExpr("CAST(result AS string)")
                  .first()
                  .getString(0))
          .as(name)
          .isEqualTo(described.group(4));
      usages.append(described.group(1)).append("\n");
      reference.append(
          "| `%s` | %s | `%s` | `%s` |\n"
              .formatted(
                  described.group(1), described.group(2), described.group(3), described.group(4)));
    }
    PublicApiTest.assertListed("sql.txt", usages.toString());
    String page = Files.readString(PAGE);
    String current = page.substring(0, page.indexOf("## Reference")) + reference;
    if (System.getenv("UPDATE_API") != null) {
      Files.writeString(PAGE, current);
    }
    assertThat(Files.readString(PAGE))
        .as("If the catalog changed, run UPDATE_API=1 bin/test")
        .isEqualTo(current);
  }

  @Test
  void everyFunctionHasColumnMethodsThatGiveNullForNull() throws Exception {
    Dataset<Row> nulls =
        Tensors.toTensor(stored().where("id = 1"), "x", TensorSpec.ragged(DType.INT64))
            .withColumn("bytes", expr("tensor_to_cell(x)"));
    Set<String> covered = new TreeSet<>();
    for (Method method : TensorFunctions.class.getDeclaredMethods()) {
      if (Modifier.isPublic(method.getModifiers())) {
        String name =
            method.getName().equals("tensor")
                ? "tensor"
                : "tensor_"
                    + method.getName().replaceAll("([A-Z])", "_$1").toLowerCase(Locale.ROOT);
        name = name.replace("tensor_try_", "try_tensor_");
        boolean image = name.endsWith("_image");
        Column input = col(name.matches(".*_(from|decode)_.*") ? "bytes" : "x");
        Map<Class<?>, Object> samples =
            Map.of(
                Column.class,
                input,
                Column[].class,
                new Column[] {name.equals("tensor_get") ? lit(0) : input},
                int.class,
                image ? 1 : 0,
                boolean.class,
                true,
                ImageMode.class,
                ImageMode.GRAY,
                Interpolation.class,
                Interpolation.NEAREST,
                int[].class,
                new int[] {1, 1},
                DType.class,
                DType.INT8,
                String.class,
                image ? "jpeg" : name.equals("tensor_pad_to") ? "left" : ":",
                Number.class,
                1);
        Dataset<Row> result =
            nulls.select(
                (Column)
                    method.invoke(
                        null,
                        Arrays.stream(method.getParameterTypes()).map(samples::get).toArray()));
        assertThat(result.collectAsList())
            .as(name)
            .hasSize(name.equals("tensor_explode") ? 0 : 1)
            .allMatch(row -> row.isNullAt(0) == (method.getParameterCount() > 0));
        if (method.getParameterCount() > 0) {
          assertThat(result.queryExecution().analyzed().toString()).contains(name + "(");
        }
        covered.add(name);
      }
    }
    assertThat(covered).containsExactlyInAnyOrderElementsOf(names());
    assertThat(spark().sql("SELECT tensor_add(NULL, 1), tensor_shape(NULL), tensor(NULL)").first())
        .isEqualTo(RowFactory.create(null, null, null));
  }

  @Test
  void kindsAndHintsFollowTheArgumentsInsideGeneratedCode() {
    Dataset<Row> result =
        stored()
            .selectExpr(
                "id",
                "tensor_transpose(tensor_slice(x, '0:1')) AS a",
                "tensor_add(r, tensor_multiply(x, 0.5)) AS b",
                "tensor_subtract(id, x) AS c",
                "tensor_argmax(tensor_mean(r, 0)) AS d",
                "tensor_get(x, id - 1, 0) AS e");
    assertThat(Tensors.describe(throughParquet(result).schema()))
        .hasToString("{a=fixed int64[2,1], b=ragged float64[...], c=fixed int64[2,2]}");
    assertThat(result.queryExecution().executedPlan().toString())
        .containsPattern("\\*\\(1\\) Project .*tensor_transpose");
    assertThat(result.where("id < 2").orderBy("id").collectAsList())
        .containsExactly(
            RowFactory.create(
                0L,
                longs(1, 2).reshape(2, 1),
                Tensor.of(new double[] {5.5, 7, 6.5, 8}, 2, 2),
                SQUARE.multiply(-1),
                1L,
                3L),
            RowFactory.create(1L, null, null, null, null, null));
    Dataset<Row> exploded = stored().selectExpr("id", "tensor_explode(x)");
    assertThat(hinted(exploded, "value")).isEqualTo("fixed int64[2]");
    assertThat(column(exploded, "value"))
        .containsExactlyInAnyOrder(longs(1, 2), longs(3, 4), longs(3, 6), longs(9, 12));
  }

  @Test
  void callsWorkAsGroupingKeysAndInLambdasAndDifferByTheirOptions() {
    stored().createOrReplaceTempView("stored");
    assertThat(
            spark()
                .sql(
                    "SELECT tensor_shape(tensor_flatten(x)), count(*) FROM stored WHERE x IS NOT NULL GROUP BY tensor_shape(tensor_flatten(x))")
                .first()
                .getLong(1))
        .isEqualTo(2);
    assertThat(
            spark()
                .sql(
                    "SELECT tensor_sum(x, 0), tensor_sum(x, 1), transform(array(x), t -> tensor_size(t))[0] FROM stored WHERE id = 0")
                .first())
        .isEqualTo(RowFactory.create(longs(4, 6), longs(3, 7), 4));
  }

  @Test
  void aggregatesMergePartitionsSkipNullsAndLoseNoPrecision() {
    Dataset<Row> rows =
        spark()
            .range(0, 1001, 1, 7)
            .selectExpr(
                "id % 2 AS half",
                "tensor_cast(tensor(IF(id = 1000, NULL, array(id + 1000000000, 9007199254740993 + id))), 'int64') AS x");
    Row even =
        rows.groupBy("half")
            .agg(
                TensorFunctions.aggSum(col("x")),
                TensorFunctions.aggMean(col("x")),
                TensorFunctions.aggVariance(col("x")),
                TensorFunctions.aggMin(col("x")),
                TensorFunctions.aggMax(col("x")))
            .where("half = 0")
            .first();
    assertThat(even.<Tensor>getAs(1).getDouble(0)).isEqualTo(500 * 1_000_000_499.0);
    assertThat(even.<Tensor>getAs(2).getDouble(0)).isEqualTo(1_000_000_499.0);
    assertThat(even.<Tensor>getAs(3).getDouble(0)).isCloseTo(83_333, within(1e-3));
    assertThat(List.of(even.get(4), even.get(5)))
        .containsExactly(
            longs(1_000_000_000, (1L << 53) + 1), longs(1_000_000_998, (1L << 53) + 999));
    assertThat(
            column(
                stored().selectExpr("id", "tensor_agg_max(x) OVER (ORDER BY id) AS most"), "most"))
        .containsExactly(SQUARE, SQUARE, SQUARE.multiply(3));
    assertThat(stored().selectExpr("tensor_to_array(tensor_agg_mean(x))").first().getList(0))
        .containsExactly(2.0, 4.0, 6.0, 8.0);
    assertRefused(
        () -> stored().selectExpr("tensor_agg_sum(r)").collect(),
        "tensor_agg_sum",
        "int64[1,2]",
        "int64[2,2]");
  }

  @Test
  void mistakesAreNamedWhenTheQueryIsPlannedOrElseWithTheirCall() {
    Dataset<Row> stored = stored();
    assertRefused(
        () -> stored.selectExpr("tensor_sum(x, 0, 1)"), "3 arguments", "tensor_sum(t[, axis])");
    assertRefused(() -> stored.selectExpr("tensor_sum(array(1))"), "array<int>", "tensor(");
    assertRefused(() -> stored.selectExpr("tensor_sum(x, id)"), "Argument 2", "constant");
    assertRefused(
        () -> stored.selectExpr("tensor_sum(x, 2)"), "tensor_sum(x, 2)", "no axis 2", "int64[2,2]");
    assertRefused(() -> stored.selectExpr("tensor_slice(r, '1;2')"), "\"1;2\"", "0:3, ::2");
    assertRefused(
        () -> stored.selectExpr("tensor_to_array(coalesce(x, x))"), "lost its hint", "tensor_cast");
    assertRefused(
        () -> stored.selectExpr("tensor_reshape(r, array(4))").collect(),
        "tensor_reshape(r,",
        "2 elements");
    assertRefused(() -> stored.selectExpr("tensor_from_cell(X'FFD8')").collect(), "damaged");
  }

  @Test
  void decimalsOfAnySizeAreNumbers() {
    assertThat(
            spark()
                .sql(
                    "SELECT tensor_divide(t, tensor_sum(t)), tensor_multiply(t, 0.017453292519943295) FROM (SELECT tensor(array(100, 200, 100), 'uint8') AS t)")
                .first())
        .isEqualTo(
            RowFactory.create(
                Tensor.of(new double[] {0.25, 0.5, 0.25}),
                Tensor.of(new double[] {100, 200, 100}).multiply(Math.PI / 180)));
  }

  @Test
  void anUndefinedCosineOrMeanIsNullAndSortsLast() {
    Dataset<Row> scored =
        spark()
            .sql(
                "SELECT id, tensor_cosine_similarity(tensor(v), tensor(array(1, 0))) AS score FROM VALUES (0, array(0D, 0D)), (1, array(1D, 0D)), (2, array(1D, 1D)), (3, array(double('NaN'), 1D)), (4, array(-1E200, 0D)), (5, array(0D, 1E-200)) AS t(id, v) ORDER BY score DESC, id");
    assertThat(scored.collectAsList())
        .map(row -> row.getInt(0) + (row.isNullAt(1) ? " null" : ""))
        .containsExactly("1", "2", "5", "4", "0 null", "3 null");
    assertThat(spark().sql("SELECT tensor_mean(tensor_from_bytes(X'', 'int8'))").first().get(0))
        .isNull();
  }

  @Test
  void aStaleHintConvertsNothing() {
    Tensor half = Tensor.of(new double[] {0.5});
    Dataset<Row> mixed =
        Tensors.range(spark(), 1, 1).union(Tensors.fromTensors(spark(), List.of(half)));
    Dataset<Row> again = throughParquet(mixed).selectExpr("tensor(value) AS x");
    assertThat(column(again, "x")).containsExactlyInAnyOrder(longs(0), half);
    assertThat(hinted(again, "x")).isEqualTo("fixed int64[1]");
  }

  @Test
  void oneCallGivesARunningSessionTheFunctions() {
    SparkSession session = spark().newSession();
    var registry = session.sessionState().functionRegistry();
    registry.dropFunction(
        registry.listFunction().find(id -> id.funcName().equals("tensor_rank")).get());
    assertThatThrownBy(() -> session.sql("SELECT tensor_rank(tensor(1))"))
        .hasMessageContaining("tensor_rank");
    Tensors.register(session);
    assertThat(session.sql("SELECT tensor_rank(tensor(1))").first().getInt(0)).isZero();
  }
}
