package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.eventually;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Ragged;
import io.sparktensor.Tensor;
import io.sparktensor.TensorFunction;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.Setup;
import io.sparktensor.spark.TensorMapper;
import io.sparktensor.spark.Tensors;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.arrow.vector.IntVector;
import org.apache.arrow.vector.VarCharVector;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.streaming.StreamingQuery;
import org.apache.spark.sql.types.StructType;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("line")
class BatchUdfTest extends SparkSuite {
  private static final Queue<Object> SEEN = new ConcurrentLinkedQueue<>();

  @BeforeEach
  void forget() {
    SEEN.clear();
  }

  private Dataset<Row> range(long rows, int... shape) {
    return Tensors.range(spark(), rows, shape).coalesce(1);
  }

  @Test
  void theKindFollowsTheFormOfTheResult() {
    Dataset<Row> doubled = Tensors.mapTensors(range(3, 2), 2, t -> t.multiply(2));
    assertThat(column(doubled, "value")).containsExactly(longs(0, 0), longs(2, 2), longs(4, 4));
    assertThat(hinted(doubled, "value")).isEqualTo("fixed int64[2]");
    assertThat(
            hinted(Tensors.mapTensors(range(4, 2), 2, t -> List.of(t.get(0), t.get(1))), "value"))
        .isEqualTo("ragged int64[...]");
    assertThat(hinted(Tensors.mapTensors(range(4, 2), 2, t -> Ragged.of(List.of(t))), "value"))
        .isEqualTo("ragged int64[...]");
    assertThat(hinted(Tensors.mapTensors(range(4), 2, t -> t), "value")).isEqualTo("fixed int64[]");
    assertRefused(
        () -> Tensors.mapTensors(range(1), 2, t -> "text"), "java.lang.String", "Return a Tensor");
    assertRefused(
        () -> Tensors.mapTensors(Tensors.asRagged(range(1), "value"), 2, t -> t), "mapRagged");
  }

  @Test
  void rowFunctionsKeepTheKindUnlessToldOtherwise() {
    Dataset<Row> ragged = Tensors.asRagged(range(2, 1), "value");
    assertThat(hinted(Tensors.map(range(2, 1), t -> t.cast(DType.INT8)), "value"))
        .isEqualTo("fixed int8[1]");
    assertThat(hinted(Tensors.map(ragged, t -> t), "value")).isEqualTo("ragged int64[...]");
    assertThat(
            column(
                Tensors.flatMap(range(3, 1), t -> Collections.nCopies((int) t.getLong(0), t)),
                "value"))
        .containsExactly(longs(1), longs(2), longs(2));

    TensorFunction<Tensor, Tensor> growing = t -> Tensor.zeros(DType.INT64, (int) t.getLong(0));
    assertRefused(
        () -> Tensors.map(range(3, 1), growing).collect(),
        "int64[1]",
        "a sample run gave fixed int64[0]",
        "ragged");
    assertThat(
            column(
                TensorMapper.of(range(3, 1)).output(TensorSpec.ragged(DType.INT64)).map(growing),
                "value"))
        .containsExactly(longs(), longs(0), longs(0, 0));
  }

  @Test
  void otherColumnsPassThroughAndRowsMayComeAndGo() {
    Dataset<Row> frame =
        table("x", TensorKind.FIXED, longs(1), null, longs(3))
            .selectExpr(
                "*",
                "concat('row', id) AS name",
                "X'FFD8' AS jpeg",
                "map('k', array(id)) AS extra",
                "TIMESTAMP'2020-01-02 03:04:05.678901' AS time",
                "CAST(id AS decimal(9, 2)) AS price");
    assertThat(Tensors.mapBatches(frame, 2, batch -> batch).collectAsList())
        .isEqualTo(frame.collectAsList());

    Dataset<Row> changed =
        Tensors.mapBatches(
            frame,
            3,
            batch -> {
              Batch kept = batch.filter(batch.mask("x")).take(0, 0, 1).select("id", "name");
              return kept.withValues(
                      "loud",
                      kept.values("name", String.class).stream().map(name -> name + "!").toList())
                  .with("half", kept.tensor("id").divide(2));
            });
    assertThat(changed.collectAsList())
        .containsExactly(
            RowFactory.create(0L, "row0", "row0!", 0.0),
            RowFactory.create(0L, "row0", "row0!", 0.0),
            RowFactory.create(2L, "row2", "row2!", 1.0));
    assertRefused(
        () -> Tensors.mapBatches(frame, 3, batch -> batch.with("y", longs(1))),
        "\"y\" has 1 rows",
        "has 3");
    assertRefused(
        () -> Tensors.mapBatches(frame, 3, batch -> batch.with("y", batch.tensor("name"))),
        "\"name\"",
        "values(");
  }

  @Test
  void everyColumnGoesThroughArrowAndBack() {
    Dataset<Row> frame =
        table("x", TensorKind.RAGGED, longs(1), null, longs())
            .selectExpr(
                "*",
                "nullif(concat('row', id), 'row1') AS name",
                "id = 1 AS flag",
                "nullif(id, 0) AS n",
                "array(id, NULL) AS list",
                "named_struct('a', id, 'b', 'text') AS pair",
                "DATE'2020-01-02' AS day",
                "map('k', id) AS extra");
    assertThat(
            Tensors.mapBatches(frame, 8, batch -> batch.withOnly(batch.toArrow())).collectAsList())
        .isEqualTo(frame.collectAsList());

    Dataset<Row> lengths =
        Tensors.mapBatches(
            frame,
            8,
            batch -> {
              try (IntVector length = new IntVector("length", batch.allocator())) {
                VarCharVector names = (VarCharVector) batch.toArrow().getVector("name");
                IntStream.range(0, batch.rows())
                    .forEach(row -> length.setSafe(row, names.getValueLength(row)));
                length.setValueCount(batch.rows());
                return batch.with(length);
              }
            });
    assertThat(column(lengths, "length")).containsExactly(4, 0, 4);
    assertRefused(
        () ->
            Tensors.mapBatches(
                frame,
                8,
                batch -> {
                  new IntVector("forgotten", batch.allocator()).allocateNew();
                  return batch;
                }),
        "Arrow memory open");
  }

  @Test
  void batchesAreBoundedByRowsAndByBytes() {
    TensorFunction<Batch, Batch> size = batch -> Batch.of("rows", longs(batch.rows()));
    TensorMapper mapper = TensorMapper.of(range(7, 1000)).batchSize(5);
    assertThat(column(mapper.mapBatches(size), "rows")).containsExactly(5L, 2L);
    assertThat(column(mapper.maxBatchBytes(25_000).mapBatches(size), "rows"))
        .containsExactly(3L, 3L, 1L);
    assertThat(column(mapper.maxBatchBytes(1).mapBatches(size), "rows")).hasSize(7);
    assertRefused(
        () -> mapper.mapBatches(batch -> batch.with("VALUE", batch.tensor("value"))),
        "[value, VALUE]",
        "case");
    assertRefused(() -> mapper.batchSize(0), "batchSize is 0");
  }

  @Test
  void theSampleIsOneBatchOnAnExecutorAndADeclaredSchemaNeedsNone() {
    TensorFunction<Tensor, Tensor> watched =
        t -> {
          SEEN.add(TaskContext.get() == null ? -1 : t.shape()[0]);
          return t;
        };
    Dataset<Row> input = Tensors.range(spark(), 100_000, 1);
    assertThat(
            TensorMapper.of(input)
                .output(TensorSpec.fixed(DType.INT64, 1))
                .mapTensors(watched)
                .columns())
        .containsExactly("value");
    assertThat(SEEN).isEmpty();
    assertThat(Tensors.mapTensors(input, 10, watched).columns()).containsExactly("value");
    assertThat(SEEN).containsExactly(10);
  }

  @Test
  void laterRowsThatContradictTheSchemaFailWithTheRemedy() {
    Dataset<Row> input = range(2, 1);
    assertRefused(
        () ->
            Tensors.mapTensors(input, 1, t -> t.getLong(0, 0) == 0 ? t : t.cast(DType.INT32))
                .collect(),
        "int32[1]",
        "fixed int64[1]",
        "Cast");
    assertRefused(
        () ->
            Tensors.mapBatches(
                    input, 1, b -> b.with("c" + b.tensor("value").getLong(0, 0), longs(1)))
                .collect(),
        "[value, c1]",
        "[value, c0]");
    TensorMapper declared = TensorMapper.of(input).schema(StructType.fromDDL("n bigint NOT NULL"));
    assertRefused(
        () -> declared.mapBatches(b -> Batch.of("n", Tensor.of(new int[1]))).collect(),
        "\"n\"",
        "values of int",
        "declares bigint");
    assertRefused(
        () ->
            declared
                .mapBatches(b -> Batch.empty().withValues("n", Arrays.asList(1L, null)))
                .collect(),
        "\"n\"",
        "a null");
  }

  @Test
  void aDeclaredArrayTakesTensors() {
    Dataset<Row> plain =
        TensorMapper.of(range(2, 2))
            .schema(StructType.fromDDL("value array<bigint>"))
            .mapBatches(batch -> batch);
    assertThat(plain.collectAsList().get(1).getList(0)).containsExactly(1L, 1L);
  }

  @Test
  void aStreamNeedsItsSchema() throws Exception {
    String path = scratch.resolve("in").toString();
    range(3, 1).write().parquet(path);
    Dataset<Row> stream = spark().readStream().schema(range(3, 1).schema()).parquet(path);
    assertRefused(() -> Tensors.mapTensors(stream, 2, t -> t), "stream", "output(");
    StreamingQuery query =
        TensorMapper.of(stream)
            .output(TensorSpec.fixed(DType.INT64, 1))
            .mapTensors(t -> t.add(1))
            .writeStream()
            .format("memory")
            .queryName("streamed")
            .option("checkpointLocation", scratch.resolve("state").toString())
            .start();
    query.processAllAvailable();
    query.stop();
    assertThat(column(spark().table("streamed"), "value"))
        .containsExactly(longs(1), longs(2), longs(3));
  }

  @Test
  void aViewKeptPastItsCallThrows() {
    List<Tensor> kept = new ArrayList<>();
    assertRefused(
        () ->
            Tensors.mapTensors(
                    range(4, 2),
                    2,
                    t -> {
                      kept.add(t);
                      return kept.get(0);
                    })
                .collect(),
        "batch that has ended",
        "copy()");
    assertThat(
            column(
                Tensors.mapTensors(
                    range(4, 1),
                    2,
                    t -> {
                      kept.add(t.copy());
                      return kept.get(0);
                    }),
                "value"))
        .containsExactly(longs(0), longs(1), longs(0), longs(1));
  }

  @Test
  void aLimitOrAFailureLeavesNothingBehind() {
    assertThat(
            Tensors.mapTensors(Tensors.range(spark(), 1 << 20, 1000), 512, t -> t)
                .first()
                .<Tensor>getAs(0)
                .size())
        .isEqualTo(1000);
    assertThatThrownBy(
            () ->
                Tensors.mapTensors(
                    range(9, 1),
                    2,
                    t -> {
                      throw new IOException("no model " + t.size());
                    }))
        .hasRootCauseMessage("no model 2");
  }

  @Test
  void aValueOutlivesThoseThatWereMadeFromIt() {
    Setup<AutoCloseable> inner = Setup.perExecutor(() -> logged("inner"), Duration.ZERO);
    Setup<AutoCloseable> outer = Setup.perExecutor(inner::get);
    assertThat(Tensors.mapTensors(range(2), 1, t -> outer.get() == null ? null : t).count())
        .isEqualTo(2);
    assertThat(SEEN).containsExactly("open inner");

    Setup<String> perTask = Setup.perTask(() -> "short-lived");
    Setup<String> wrong = Setup.perExecutor(perTask::get);
    assertRefused(() -> Tensors.mapTensors(range(2), 1, t -> wrong.get()), "per-executor factory");
  }

  private static AutoCloseable logged(String name) {
    SEEN.add("open " + name);
    return () -> SEEN.add("close " + name);
  }

  @Test
  void setUpRunsOncePerTaskOrPerExecutorAndIsCleanedUp() {
    Setup<AutoCloseable> model = Setup.perExecutor(() -> logged("model"));
    Setup<AutoCloseable> predictor =
        Setup.perTask(() -> model.get() == null ? null : logged("predictor"));
    TensorMapper mapper =
        TensorMapper.of(range(30, 1).repartition(3))
            .batchSize(2)
            .output(TensorSpec.fixed(DType.INT64, 1));
    Dataset<Row> mapped = mapper.mapTensors(t -> predictor.get() == null ? null : t);
    assertThat(mapped.count() + mapped.count()).isEqualTo(60);
    assertThat(
            SEEN.stream().collect(Collectors.groupingBy(Object::toString, Collectors.counting())))
        .isEqualTo(Map.of("open model", 1L, "open predictor", 6L, "close predictor", 6L));
    assertRefused(predictor::get, "outside a task");

    SEEN.clear();
    Setup<AutoCloseable> brief = Setup.perExecutor(() -> logged("brief"), Duration.ofMillis(1));
    Setup<AutoCloseable> failing =
        Setup.perTask(() -> brief.get() == null ? null : logged("failing"));
    assertRefused(() -> Tensors.mapTensors(range(1), 1, t -> failing.get()), "Return a Tensor");
    eventually(() -> SEEN.size() == 4);
    assertThat(SEEN).containsExactly("open brief", "open failing", "close failing", "close brief");
  }
}
