package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.nn.Block;
import ai.djl.nn.LambdaBlock;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.Padding;
import io.sparktensor.Tensor;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.Weights;
import io.sparktensor.spark.Predictor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.ml.TextTokenizer;
import io.sparktensor.torch.Models;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;

/** Prediction in the JVM with a stored prompt and tokenizer. */
class EmbeddingModelTest extends SparkSuite {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final int MAX_LENGTH = 20;

  /** Gives the sum of each row's ids, and their number. */
  public static final class Totals implements Supplier<Block> {
    @Override
    public Block get() {
      return new LambdaBlock(
          given -> {
            NDArray sums = given.get(0).mul(given.get(1)).sum(new int[] {1});
            NDArray both = sums.stack(given.get(1).sum(new int[] {1}), 1);
            return new NDList(both.toType(DataType.FLOAT32, false));
          });
    }
  }

  /** Only Python saves an embedding model, so this adds what that adds to a manifest. */
  private SavedModel model(String tokenizer) throws IOException {
    TextTokenizer stage =
        new TextTokenizer().setInputCol("text").setTokenizer(tokenizer).setMaxLength(MAX_LENGTH);
    Path folder = scratch.resolve("model");
    Models.create(
            Weights.of(Weights.Kind.DJL, new byte[] {2, 0, 0, 0, 0}, Totals.class.getName()),
            stage.preprocessor(),
            Tensors.head(spark().sql("SELECT explode(array('a', 'the cat')) AS text"), 2),
            List.of("input_ids", "input_ids.mask"),
            List.of("embedding"),
            Map.of("input_ids", Padding.with(1)))
        .save(folder);
    File file = folder.resolve("manifest.json").toFile();
    ObjectNode manifest = ((ObjectNode) JSON.readTree(file)).put("version", 3);
    manifest.putObject("embedding").put("normalized", false).putObject("prompts");
    ((ArrayNode) manifest.path("steps"))
        .insertObject(0)
        .put("step", "prefix")
        .put("input", "text")
        .put("output", "text")
        .put("text", "q: ");
    JSON.writeValue(file, manifest);
    return SavedModel.load(folder);
  }

  @Test
  void nullEmptyAndLongTextsGetTheVectorsOfTheirFirstIds() throws IOException {
    String tokenizer = scratch.toString();
    Files.copy(
        Cluster.ROOT.resolve("integration-tests/src/test/tokenizer/tokenizer.json"),
        scratch.resolve("tokenizer.json"));
    Predictor predictor = Predictor.of(model(tokenizer)).features("body").batchSize(2);
    Dataset<Row> texts =
        spark()
            .sql(
                "SELECT explode(array(NULL, NULL, 'the cat', NULL, '', repeat('the cat 🙂 ', 2000), repeat('at', 5000))) AS body");
    List<Row> found = predictor.predict(texts).collectAsList();
    List<Row> whole =
        Tensors.tokenize(texts.selectExpr("concat('q: ', body) AS text"), "text", tokenizer)
            .collectAsList();
    assertThat(found).hasSameSizeAs(whole);
    for (int row = 0; row < whole.size(); row++) {
      if (whole.get(row).get(1) instanceof Tensor all) {
        int[] ids = all.toIntArray();
        int count = Math.min(ids.length, MAX_LENGTH);
        int sum = Arrays.stream(ids, 0, count - 1).sum() + ids[ids.length - 1];
        assertThat(((Tensor) found.get(row).get(1)).toFloatArray())
            .containsExactly(new float[] {(float) sum, (float) count});
      } else {
        assertThat(found.get(row).isNullAt(1)).isTrue();
      }
    }
    assertRefused(() -> predictor.predict(spark().sql("SELECT 1 AS body")), "takes text");
  }
}
