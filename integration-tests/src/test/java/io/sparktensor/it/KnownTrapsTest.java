package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import com.sun.management.UnixOperatingSystemMXBean;
import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Padding;
import io.sparktensor.Tensor;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.TensorMapper;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchRagged;
import io.sparktensor.torch.TorchTensors;
import io.sparktensor.udt.RaggedTensorUDT;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.arrow.vector.BitVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.complex.FixedSizeListVector;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.FieldType;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Small inputs that have hurt users of similar tools, each with the right result. */
class KnownTrapsTest extends SparkSuite {
  private static final Tensor SQUARE = longs(1, 2, 3, 4).reshape(2, 2);

  @Test
  void case01_oneRaggedRowStaysRagged() {
    Dataset<Row> frame = table("x", TensorKind.RAGGED, SQUARE, longs(5, 6, 7).reshape(1, 3));
    Dataset<Row> sliced =
        Tensors.mapBatches(
            frame, 2, batch -> Batch.empty().with("x", batch.ragged("x").slice(0, 1)));
    Dataset<Row> alone =
        TensorMapper.of(frame.select("x").limit(1)).batchSize(1).mapRagged(rows -> rows);
    for (Dataset<Row> result : List.of(sliced, alone)) {
      assertThat(described(result, "x")).isEqualTo("ragged int64[2,2]");
      assertThat(column(result.union(frame.select("x")), "x")).hasSize(3).startsWith(SQUARE);
    }
  }

  @Test
  void case02_raggedRowsThatHappenToAgreeAreNotStacked() {
    for (Tensor second : List.of(SQUARE, longs(5, 6).reshape(2, 1))) {
      Dataset<Row> frame = table("x", TensorKind.RAGGED, SQUARE, second);
      Dataset<Row> mapped =
          Tensors.mapBatches(frame, 2, batch -> batch.with("x", batch.ragged("x")));
      assertThat(mapped.schema().apply("x").dataType()).isEqualTo(new RaggedTensorUDT());
      assertThat(column(mapped, "x")).containsExactly(SQUARE, second);
      assertThat(batches(TorchLoader.of(frame), batch -> batch.ragged("x").shapes().toLongArray()))
          .containsExactly(new long[] {2, 2, 2, second.shape()[1]});
      assertRefused(
          () -> Tensors.mapBatches(frame, 2, batch -> batch.with("x", batch.tensor("x"))),
          "\"x\" is ragged");
    }
  }

  @Test
  void case03_int64UnpacksToBigint() {
    long odd = (1L << 53) + 1;
    Tensor values = longs(1, 2, 3, odd);
    Dataset<Row> returned =
        Tensors.mapBatches(
            Tensors.fromTensors(spark(), List.of(values)),
            1,
            batch -> Batch.of("value", batch.tensor("value").get(0)));
    for (Dataset<Row> plain :
        List.of(returned, Tensors.toNestedArray(Tensors.fromStacked(spark(), values), "value"))) {
      assertThat(plain.schema().simpleString()).isEqualTo("struct<value:bigint>");
      assertThat(column(plain, "value")).containsExactly(1L, 2L, 3L, odd);
    }
  }

  @Test
  void case04_listsGiveValuesOffsetsAndStarts() {
    Dataset<Row> arrays =
        spark()
            .sql(
                "SELECT * FROM VALUES (array(0L, 1L)), (array(1L, 2L, 3L)), (array(1L)) AS t(ids)");
    for (TorchLoader loader :
        List.of(
            TorchLoader.of(arrays).ragged("ids"),
            TorchLoader.of(Tensors.asRagged(arrays, "ids")))) {
      assertThat(
              batches(
                  loader,
                  batch -> {
                    TorchRagged ids = batch.ragged("ids");
                    return Stream.of(ids.values(), ids.offsets(), ids.starts())
                        .map(TorchTensors::toTensor)
                        .toList();
                  }))
          .containsExactly(List.of(longs(0, 1, 1, 2, 3, 1), longs(0, 2, 5, 6), longs(0, 2, 5)));
    }
    assertRefused(
        () -> tensors(TorchLoader.of(arrays), "ids"),
        "\"ids\"",
        "int64[3]",
        "int64[2]",
        "ragged(\"ids\")");
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 3, 200})
  void case05_partitioningChangesNothing(int partitions) {
    Dataset<Row> frame =
        Tensors.asRagged(
            spark().range(0, 5, 1, partitions).selectExpr("id", "sequence(0, id) AS x"), "x");
    Dataset<Row> mapped =
        Tensors.mapBatches(
            frame,
            2,
            batch ->
                batch.with("x", batch.ragged("x")).with("y", batch.tensor("id").reshape(-1, 1)));
    assertThat(Tensors.describe(mapped.schema()))
        .hasToString("{x=ragged int64[...], y=fixed int64[1]}");
    assertThat(Tensors.describe(mapped)).hasToString("{x=ragged int64[?], y=fixed int64[1]}");
    assertThat(
            batches(
                TorchLoader.of(mapped).batchSize(3),
                batch -> batch.ragged("x").values().toLongArray()))
        .containsExactly(new long[] {0, 0, 1, 0, 1, 2}, new long[] {0, 1, 2, 3, 0, 1, 2, 3, 4});
  }

  @Test
  void case06_anOddImageInAFixedColumn() {
    Tensor small = Tensor.zeros(DType.UINT8, 224, 224, 3);
    Dataset<Row> frame =
        table("image", TensorKind.FIXED, small, small, Tensor.zeros(DType.UINT8, 256, 256, 3));
    String[] words = {"\"image\"", "uint8[256,256,3]", "uint8[224,224,3]", "Tensors.asRagged"};
    for (int batchSize : new int[] {2, 3}) {
      assertRefused(() -> Tensors.mapBatches(frame, batchSize, batch -> batch).collect(), words);
      assertRefused(() -> tensors(TorchLoader.of(frame).batchSize(batchSize), "image"), words);
    }
    assertRefused(() -> Tensors.describe(frame.repartition(3)), words);
    assertThat(Tensors.describe(Tensors.asRagged(frame, "image")).get("image").signature())
        .isEqualTo("uint8[?,?,3]");
  }

  @Test
  void case07_noRowsKeepTheSchemaAndGiveNoBatches() {
    Dataset<Row> some = Tensors.range(spark(), 4, 2);
    for (Dataset<Row> none :
        List.of(
            throughParquet(some.limit(0)),
            some.where("value IS NULL"),
            Tensors.mapTensors(some, 2, t -> t.slice(0, 0)))) {
      Dataset<Row> mapped =
          TensorMapper.of(none)
              .schema(none.schema())
              .mapBatches(
                  batch -> {
                    throw new AssertionError("There is no batch to see");
                  });
      assertThat(described(mapped, "value")).isEqualTo("fixed int64[2]");
      assertThat(tensors(TorchLoader.of(mapped), "value")).isEmpty();
      assertThat(TorchLoader.of(none).mapPartitions(TorchBatches::hasNext)).doesNotContain(true);
      assertRefused(() -> Tensors.mapBatches(none, 2, batch -> batch), "empty", "schema(");
    }
  }

  @Test
  void case08_boolsRoundTripFromInsideAByte() {
    SplittableRandom random = new SplittableRandom(8);
    Tensor all = Tensor.of(random.ints(45, 0, 2).toArray(), 5, 3, 3).cast(DType.BOOL);
    Dataset<Row> frame = throughParquet(Tensors.fromStacked(spark(), all).coalesce(1));
    Dataset<Row> ours =
        Tensors.mapBatches(
            frame,
            5,
            batch -> {
              try (VectorSchemaRoot slice = batch.toArrow().slice(1, 3)) {
                return batch.withOnly(slice);
              }
            });
    // As other Arrow programs store bools: a bit each, so that row 1 starts at bit 9.
    Dataset<Row> packed =
        Tensors.mapBatches(
            frame,
            5,
            batch -> {
              FieldType type =
                  new FieldType(
                      true,
                      new ArrowType.FixedSizeList(9),
                      null,
                      Map.of(
                          "ARROW:extension:name",
                          "arrow.fixed_shape_tensor",
                          "ARROW:extension:metadata",
                          "{\"shape\":[3,3]}"));
              Field field =
                  new Field(
                      "value", type, List.of(Field.nullable("item", ArrowType.Bool.INSTANCE)));
              try (VectorSchemaRoot root =
                  VectorSchemaRoot.of(field.createVector(batch.allocator()))) {
                FixedSizeListVector list = (FixedSizeListVector) root.getVector(0);
                list.allocateNew();
                int[] bits = batch.tensor("value").toIntArray();
                IntStream.range(0, 45)
                    .forEach(i -> ((BitVector) list.getDataVector()).setSafe(i, bits[i]));
                IntStream.range(0, 5).forEach(list::setNotNull);
                root.setRowCount(5);
                try (VectorSchemaRoot slice = root.slice(1, 3)) {
                  return batch.withOnly(slice);
                }
              }
            });
    assertThat(tensors(TorchLoader.of(ours), "value")).containsExactly(all.slice(1, 4));
    assertThat(tensors(TorchLoader.of(packed), "value")).containsExactly(all.slice(1, 4));
  }

  @Test
  void case09_aNullRowStaysInItsPlace() {
    Tensor[] rows = {longs(1, 2), null, longs(3, 4), longs(5, 6)};
    Dataset<Row> frame =
        throughParquet(table("x", TensorKind.FIXED, rows)).repartition(3).orderBy("id").coalesce(1);
    Dataset<Row> pure = frame.select("x");
    for (Dataset<Row> after :
        List.of(
            frame,
            Tensors.mapBatches(frame, 4, batch -> batch),
            Tensors.mapBatches(
                frame, 4, batch -> batch.with("x", batch.tensor("x", 0), batch.mask("x"))),
            Tensors.mapTensors(pure, 4, t -> t),
            Tensors.map(pure, t -> t),
            TensorMapper.of(pure).mapRagged(ragged -> ragged))) {
      assertThat(column(after, "x")).containsExactly((Object[]) rows);
    }
    assertRefused(
        () -> Tensors.mapBatches(frame, 4, batch -> batch.with("x", batch.tensor("x"))),
        "\"x\"",
        "row 1 is null",
        "fill");
    assertRefused(() -> tensors(TorchLoader.of(frame), "x"), "\"x\"", "row 1 is null", "fill");
    assertRefused(
        () -> batches(TorchLoader.of(frame).ragged("x"), TorchBatch::rows),
        "\"x\"",
        "row 1 is null",
        "fill");
    TorchLoader filled = TorchLoader.of(frame).fill("x", -1);
    assertThat(tensors(filled, "x")).containsExactly(longs(1, 2, -1, -1, 3, 4, 5, 6).reshape(4, 2));
    assertThat(batches(filled, batch -> batch.mask("x").toBooleanArray()))
        .containsExactly(new boolean[] {true, false, true, true});
    assertThat(tensors(TorchLoader.of(frame.where("id > 0")).fill("x", -1).batchSize(1), "x"))
        .startsWith(longs(-1, -1).reshape(1, 2));
  }

  @Test
  void case10_aNullNumberIsAnErrorOrTheFillThatWasAskedFor() {
    Dataset<Row> frame =
        spark()
            .sql("SELECT * FROM VALUES (array(1L, NULL), 7L), (array(3L, 4L), NULL) AS t(list, n)")
            .coalesce(1);
    assertRefused(() -> Tensors.asRagged(frame, "list").collect(), "\"list\"", "is null", "fill");
    assertThat(
            column(Tensors.toTensor(frame, "list", TensorSpec.fixed(DType.INT64, 2), -1), "list"))
        .containsExactly(longs(1, -1), longs(3, 4));
    for (String name : List.of("list", "n")) {
      assertRefused(
          () -> tensors(TorchLoader.of(frame.select(name)), name),
          "\"" + name + "\"",
          "is null",
          "fill");
      assertRefused(
          () -> Tensors.mapBatches(frame, 2, batch -> Batch.of("x", batch.tensor(name))),
          "\"" + name + "\"",
          "is null",
          "fill");
    }
    TorchLoader filled = TorchLoader.of(frame).fill("list", -1).fill("n", -2);
    assertThat(tensors(filled, "list")).containsExactly(longs(1, -1, 3, 4).reshape(2, 2));
    assertThat(tensors(filled, "n")).containsExactly(longs(7, -2));
    assertRefused(
        () -> tensors(filled.fill("n", Double.NaN), "n"), "\"n\"", "int64 cannot hold NaN");
    assertThat(tensors(filled.fill("list", Double.NaN).dtype("list", DType.FLOAT32), "list"))
        .containsExactly(Tensor.of(new float[] {1, Float.NaN, 3, 4}, 2, 2));
    assertRefused(
        () ->
            batches(
                TorchLoader.of(frame.select("list")).pad("list", Padding.with(0)),
                TorchBatch::rows),
        "\"list\"",
        "is null",
        "fill");
  }

  @Test
  void case11_aLastBatchOfOneRowKeepsItsRankAndDType() {
    Dataset<Row> frame =
        Tensors.cast(Tensors.range(spark(), 21, 1, 3), "value", DType.FLOAT16).coalesce(1);
    Tensor last = Tensor.full(DType.FLOAT16, 20, 1, 1, 3);
    assertThat(tensors(TorchLoader.of(frame).batchSize(10), "value")).hasSize(3).endsWith(last);
    assertThat(column(Tensors.mapTensors(frame, 10, t -> List.of(t)), "value"))
        .hasSize(3)
        .endsWith(last);
  }

  @Test
  void case13_breakingOutCancelsTheJobAndReleasesEverything() throws IOException {
    TorchLoader endless = TorchLoader.of(Tensors.range(spark(), 1L << 40, 100)).batchSize(8);
    List<Long> openFiles = new ArrayList<>();
    for (int round = 0; round < 200; round++) {
      try (TorchBatches batches = endless.iterator()) {
        assertThat(batches.next().rows()).isEqualTo(8);
      }
      if (round == 20 || round == 199) {
        nothingLeaks();
        openFiles.add(
            ((UnixOperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean())
                .getOpenFileDescriptorCount());
      }
    }
    assertThat(openFiles.get(1)).isLessThan(openFiles.get(0) + 10);
  }
}
