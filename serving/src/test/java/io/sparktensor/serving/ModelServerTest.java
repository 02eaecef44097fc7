package io.sparktensor.serving;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import ai.djl.ndarray.NDList;
import ai.djl.nn.Block;
import ai.djl.nn.LambdaBlock;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Padding;
import io.sparktensor.Tensor;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.Weights;
import io.sparktensor.torch.LoadedModel;
import io.sparktensor.torch.Models;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** The Open Inference Protocol, over HTTP on loopback. */
class ModelServerTest {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final HttpClient CLIENT =
      HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
  private static final String INFER = "/v2/models/sums/infer";
  private static final String HEADER_LENGTH = "Inference-Header-Content-Length";

  private static ModelServer server;

  /** Gives the running sum of each padded row. */
  public static final class Sums implements Supplier<Block> {
    @Override
    public Block get() {
      return new LambdaBlock(given -> new NDList(given.get(0).mul(given.get(1)).cumSum(1)));
    }
  }

  @BeforeAll
  static void start() {
    SavedModel model =
        Models.create(
            Weights.of(Weights.Kind.DJL, new byte[] {2, 0, 0, 0, 0}, Sums.class.getName()),
            Preprocessor.none(),
            Batch.of("ids", longs(1, 2, 3, 4).reshape(2, 2)),
            List.of("ids", "ids.mask"),
            List.of("sums"),
            Map.of("ids", Padding.with(9)));
    server =
        ModelServer.start(
            model,
            new ServerOptions("sums", "127.0.0.1", 0, "cpu", 64, Duration.ofMillis(2), 256, 4096));
  }

  @AfterAll
  static void stop() {
    server.close();
  }

  private static HttpRequest.Builder to(String path) {
    return HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + server.port() + path));
  }

  private static HttpRequest.Builder inference(String datatype, String shape, Object data) {
    return post(
        "{\"inputs\": [{\"name\": \"ids\", \"datatype\": \"%s\", \"shape\": %s, \"data\": %s}]}"
            .formatted(datatype, shape, data));
  }

  private static HttpRequest.Builder post(String body) {
    return to(INFER).POST(HttpRequest.BodyPublishers.ofString(body));
  }

  private static JsonNode answer(HttpRequest.Builder request, int status) throws Exception {
    HttpResponse<String> response =
        CLIENT.send(request.build(), HttpResponse.BodyHandlers.ofString());
    assertThat(response.statusCode()).as(response.body()).isEqualTo(status);
    return JSON.readTree(response.body());
  }

  private static String error(HttpRequest.Builder request, int status) throws Exception {
    return answer(request, status).get("error").asText();
  }

  @Test
  void openAisRoutesSayThatThisIsNoEmbeddingModel() throws Exception {
    assertThat(answer(to("/v1/models"), 404).at("/error/message").asText())
        .contains("no embedding model", "/v2/models/sums");
  }

  @Test
  void itNamesClassesAsJsonAndAsBinary() throws Exception {
    SavedModel model =
        Models.create(
                Weights.of(Weights.Kind.DJL, new byte[] {2, 0, 0, 0, 0}, Sums.class.getName()),
                Preprocessor.none(),
                Batch.of("ids", longs(1, 2, 3, 4).reshape(2, 2)),
                List.of("ids", "ids"),
                List.of("sums"))
            .withClasses(Map.of("label", List.of("cat", "chèvre")))
            .withTarget("sums", "label", Preprocessor.none());
    String body =
        """
        {"inputs": [{"name": "ids", "datatype": "INT64", "shape": [2, 2], "data": [1, 1, 1, 0]}],
         "outputs": [{"name": "predicted_label", "parameters": {"binary_data": %s}}]}
        """;
    ServerOptions options =
        new ServerOptions("sums", "127.0.0.1", 0, "cpu", 64, Duration.ofMillis(2), 256, 4096);
    try (ModelServer named = ModelServer.start(model, options)) {
      URI infer = URI.create("http://127.0.0.1:" + named.port() + INFER);
      JsonNode names = answer(post(body.formatted(false)).uri(infer), 200).at("/outputs/0");
      assertThat(names.get("datatype").asText()).isEqualTo("BYTES");
      assertThat(names.get("data")).hasToString("[\"chèvre\",\"cat\"]");
      HttpRequest binary = post(body.formatted(true)).uri(infer).build();
      assertThat(CLIENT.send(binary, HttpResponse.BodyHandlers.ofString()).body())
          .endsWith("}\7\0\0\0chèvre\3\0\0\0cat");
    }
  }

  @Test
  void itTellsItsHealthAndItsModel() throws Exception {
    assertThat(answer(to("/v2/health/live"), 200)).hasToString("{\"live\":true}");
    assertThat(answer(to("/v2/models/sums/versions/1/ready"), 200).get("ready").asBoolean())
        .isTrue();
    JsonNode model = answer(to("/v2/models/sums"), 200);
    assertThat(model.at("/inputs/0/name").asText()).isEqualTo("ids");
    assertThat(model.at("/inputs/0/datatype").asText()).isEqualTo("INT64");
    assertThat(model.at("/inputs/0/shape")).hasToString("[-1,-1]");
    assertThat(model.get("outputs").findValuesAsText("name"))
        .containsExactly("sums", "sums.lengths");
  }

  @Test
  void rowsOfDifferentLengthsComeAsListsOrWithTheirLengths() throws Exception {
    HttpRequest.Builder padded =
        post(
            """
        {"inputs": [{"name": "ids", "datatype": "INT64", "shape": [2, 3], "data": [1, 2, 3, 4, 7, 7]},
          {"name": "ids.lengths", "datatype": "INT64", "shape": [2], "data": [3, 1]}]}
        """);
    for (HttpRequest.Builder request :
        List.of(padded, inference("INT64", "[2, -1]", "[[1, 2, 3], [4]]"))) {
      JsonNode outputs = answer(request, 200).get("outputs");
      assertThat(outputs.at("/0/shape")).hasToString("[2,3]");
      assertThat(outputs.at("/0/data")).hasToString("[1,3,6,4,0,0]");
      assertThat(outputs.at("/1/data")).hasToString("[3,1]");
    }
  }

  @Test
  void aRawBodyGetsABinaryAnswer() throws Exception {
    ByteBuffer row = ByteBuffer.allocate(16);
    row.order(ByteOrder.LITTLE_ENDIAN).putLong(1L << 53).putLong(1);
    HttpRequest request =
        to(INFER)
            .header(HEADER_LENGTH, "0")
            .POST(HttpRequest.BodyPublishers.ofByteArray(row.array()))
            .build();
    HttpResponse<byte[]> response = CLIENT.send(request, HttpResponse.BodyHandlers.ofByteArray());
    assertThat(response.statusCode()).isEqualTo(200);
    int start = Integer.parseInt(response.headers().firstValue(HEADER_LENGTH).orElseThrow());
    assertThat(
            Tensor.fromBytes(DType.INT64, Arrays.copyOfRange(response.body(), start, start + 16)))
        .isEqualTo(longs(1L << 53, (1L << 53) + 1));
  }

  @Test
  void concurrentRequestsEachGetTheirOwnRows() throws Exception {
    Random random = new Random(0);
    List<long[]> rows =
        Stream.generate(() -> random.longs(1 + random.nextInt(5), 0, 99).toArray())
            .limit(20)
            .toList();
    List<CompletableFuture<HttpResponse<String>>> answers =
        rows.stream()
            .map(row -> inference("INT64", "[1, " + row.length + "]", Arrays.toString(row)).build())
            .map(request -> CLIENT.sendAsync(request, HttpResponse.BodyHandlers.ofString()))
            .toList();
    for (int i = 0; i < rows.size(); i++) {
      long[] sums = rows.get(i).clone();
      Arrays.parallelPrefix(sums, Long::sum);
      JsonNode data = JSON.readTree(answers.get(i).join().body()).at("/outputs/0/data");
      assertThat(JSON.treeToValue(data, long[].class)).isEqualTo(sums);
    }
  }

  @Test
  void aBadRequestGetsItsStatusAndIsCounted() throws Exception {
    assertThat(error(inference("FP32", "[1, 1]", "[1]"), 400)).contains("ids", "FP32", "INT64");
    assertThat(error(inference("INT64", "[1, 3]", "[1]"), 400)).contains("ids");
    assertThat(error(post("{\"inputs\": ["), 400)).contains("JSON");
    assertThat(error(to("/v2/models/other"), 404)).contains("\"sums\"");
    assertThat(error(to(INFER), 405)).contains("POST");
    assertThat(error(post(" ".repeat(5000)), 413)).contains("4096");
    assertThat(CLIENT.send(to("/metrics").build(), HttpResponse.BodyHandlers.ofString()).body())
        .containsPattern("spark_tensor_requests_total\\{.*\"400\".*} 3");
  }

  @Test
  void aNameThatNoUrlCanHoldIsRefused() {
    assertRefused(() -> ServerOptions.of("a/b", 0), "\"a/b\"", "--name");
  }

  @Test
  void weightsThatAreNoNetworkAreRefused() {
    Weights weights = Weights.of(Weights.Kind.ONNX, new byte[] {1}, "");
    SavedModel model =
        SavedModel.of(
            weights, Preprocessor.none(), Batch.of("x", longs(1)), List.of("x"), List.of());
    assertRefused(() -> LoadedModel.open(model, "cpu"), "ONNX weights do not load");
  }
}
