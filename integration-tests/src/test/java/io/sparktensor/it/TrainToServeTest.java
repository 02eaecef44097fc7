package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.apache.spark.sql.functions.lit;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.Batch;
import io.sparktensor.TensorKind;
import io.sparktensor.examples.Tabular;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.Weights;
import io.sparktensor.serving.ModelServer;
import io.sparktensor.serving.ServerOptions;
import io.sparktensor.spark.Predictor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.ml.Concatenator;
import io.sparktensor.spark.ml.PreprocessorModel;
import io.sparktensor.spark.ml.TensorOrdinalEncoder;
import io.sparktensor.testing.TorchScript;
import io.sparktensor.torch.LoadedModel;
import io.sparktensor.torch.Models;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Path;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;

class TrainToServeTest extends SparkSuite {
  private static final ObjectMapper JSON = new ObjectMapper();

  @Test
  void sparkMemoryAndTheServerPredictAlike() throws Exception {
    assertThat(Tabular.run(spark(), scratch)).isLessThan(1);
    SavedModel model = SavedModel.load(scratch.resolve("fares"));
    assertThat(model.inputs()).hasToString("[city: string, km: float64[], riders: int32[]]");
    Dataset<Row> trips = Tabular.trips(spark()).where("id < 60").drop("fare");
    Dataset<Row> scored = Predictor.of(model).keep("id").batchSize(7).predict(trips);
    assertThat(scored.schema().simpleString()).isEqualTo("struct<id:bigint,estimate:float>");
    List<Object> bySpark = column(scored, "estimate");

    Batch rows = Tensors.head(trips.orderBy("id"), 60);
    float[] inMemory;
    try (LoadedModel loaded = LoadedModel.open(model, "cpu")) {
      inMemory = loaded.predict(rows).tensor("estimate").toFloatArray();
    }
    ObjectNode request = (ObjectNode) JSON.readTree(Tabular.REQUEST);
    for (JsonNode input : request.get("inputs")) {
      ((ObjectNode) input)
          .putPOJO("shape", List.of(60))
          .putPOJO("data", rows.values(input.get("name").asText(), Object.class));
    }
    JsonNode served;
    try (ModelServer server = ModelServer.start(model, ServerOptions.of("fares", 0))) {
      HttpRequest post =
          HttpRequest.newBuilder(
                  URI.create("http://127.0.0.1:" + server.port() + "/v2/models/fares/infer"))
              .POST(HttpRequest.BodyPublishers.ofString(JSON.writeValueAsString(request)))
              .build();
      served =
          JSON.readTree(
                  HttpClient.newHttpClient()
                      .send(post, HttpResponse.BodyHandlers.ofString())
                      .body())
              .at("/outputs/0/data");
    }
    assertThat(served).hasSize(60);
    for (int row = 0; row < 60; row++) {
      assertThat(served.get(row).floatValue())
          .isEqualTo(inMemory[row])
          .isCloseTo((Float) bySpark.get(row), within(1e-4f));
    }

    Dataset<Row> renamed = trips.withColumnRenamed("km", "distance");
    assertThat(
            column(
                Predictor.of(model)
                    .features("city", "distance", "riders")
                    .batchSize(7)
                    .predict(renamed),
                "estimate"))
        .isEqualTo(bySpark);
    assertRefused(() -> Predictor.of(model).predict(renamed), "no column \"km\"");
    assertRefused(
        () -> Predictor.of(model).predict(trips.withColumn("estimate", lit(1))),
        "\"estimate\"",
        "keep");
    assertRefused(
        () -> Predictor.of(model).device("cuda:7").predict(trips).collect(), "device cpu");
  }

  @Test
  void aStepForTheLabelIsLeftOutOfASavedModel() throws IOException {
    Dataset<Row> rows = spark().sql("SELECT 1 AS x, 'cat' AS label");
    Preprocessor both =
        PreprocessorModel.chain(
                new TensorOrdinalEncoder().setInputCols("label").fit(rows),
                new Concatenator().setExclude("label").fit(rows))
            .preprocessor();
    SavedModel model =
        SavedModel.of(
            Weights.of(Weights.Kind.ONNX, new byte[] {1}, ""),
            both,
            Tensors.head(rows, 1),
            List.of("features"),
            List.of());
    Path folder = scratch.resolve("model");
    Predictor.save(spark(), model, folder.toUri().toString());
    assertThat(scratch.toFile().list()).containsExactly("model");
    assertThat(SavedModel.load(folder).inputs()).hasToString("[x: int32[]]");
    assertRefused(() -> Predictor.load(spark(), scratch.toString()), "no saved model");
  }

  @Test
  void aNetworkThatChangesItsInputLeavesAKeptColumnAsItWas() throws IOException {
    Path file =
        TorchScript.write(
            scratch,
            """
            def forward(self: __torch__.Net, x: Tensor) -> Tensor:
              return torch.neg_(x)
            """);
    Dataset<Row> rows = table("x", TensorKind.FIXED, longs(7, 1), longs(8, 2), longs(9, 3));
    SavedModel model =
        Models.create(
            Weights.torchScript(file),
            Preprocessor.none(),
            Tensors.head(rows, 2),
            List.of("x"),
            List.of("y"));
    Dataset<Row> scored = Predictor.of(model).predict(rows);
    assertThat(column(scored, "y")).containsExactly(longs(-7, -1), longs(-8, -2), longs(-9, -3));
    assertThat(column(scored, "x")).isEqualTo(column(rows, "x"));
  }

  @Test
  void aTorchScriptFileWithSeveralOutputsScoresRaggedRows() throws IOException {
    Path file =
        TorchScript.write(
            scratch,
            """
            def forward(self: __torch__.Net, values: Tensor, offsets: Tensor) -> Tuple[Tensor, Tensor]:
              bounds = torch.unfold(offsets, 0, 2, 1)
              return (bounds, torch.index_select(values, 0, torch.select(bounds, 1, 0)))
            """);
    Dataset<Row> bags = table("x", TensorKind.RAGGED, longs(7, 1), longs(8, 2, 3), longs(9));
    SavedModel model =
        Models.create(
            Weights.torchScript(file),
            Preprocessor.none(),
            Tensors.head(bags, 2),
            List.of("x"),
            List.of("bounds", "first"));
    Dataset<Row> scored = Predictor.of(model).predict(bags);
    assertThat(column(scored, "bounds")).containsExactly(longs(0, 2), longs(2, 5), longs(5, 6));
    assertThat(column(scored, "first")).containsExactly(7L, 8L, 9L);
  }
}
