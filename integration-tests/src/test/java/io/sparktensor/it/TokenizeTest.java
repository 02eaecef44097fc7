package io.sparktensor.it;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.Tensor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.ml.TextTokenizer;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.Test;

/**
 * Holds Java to the results of Python's {@code test_tokens.py}. The tokenizer's file truncates and
 * pads, and its config adds tokens and a prefix space.
 */
class TokenizeTest extends SparkSuite {
  private static final Path FOLDER = Cluster.ROOT.resolve("integration-tests/src/test/tokenizer");
  private static final ObjectMapper JSON = new ObjectMapper();

  private static JsonNode expected(String name) throws IOException {
    return JSON.readTree(FOLDER.resolve("expected.json").toFile()).path(name);
  }

  private Dataset<Row> texts() throws IOException {
    List<Row> rows = new ArrayList<>();
    expected("texts").forEach(text -> rows.add(RowFactory.create(rows.size(), text.textValue())));
    return spark().createDataFrame(rows, StructType.fromDDL("id int, text string")).coalesce(1);
  }

  /** Returns each row's values as a JSON array, or its one value. */
  private static String json(Dataset<Row> frame) throws IOException {
    List<@Nullable Object> rows = new ArrayList<>();
    for (Row row : frame.collectAsList()) {
      List<@Nullable Object> values = new ArrayList<>();
      for (int i = 0; i < row.size(); i++) {
        values.add(row.get(i) instanceof Tensor ids ? ids.toIntArray() : row.get(i));
      }
      rows.add(values.size() == 1 ? values.get(0) : values);
    }
    return JSON.writeValueAsString(rows);
  }

  @Test
  void idsAreThoseOfTransformers() throws IOException {
    Dataset<Row> tokens = Tensors.tokenize(texts(), "TEXT", FOLDER.toString());
    assertThat(tokens.columns()).containsExactly("id", "text", "input_ids");
    assertThat(json(tokens.select("input_ids"))).isEqualTo(expected("ids").toString());
    Dataset<Row> longText = spark().sql("SELECT repeat(' cat', 2000) AS text");
    Row row = Tensors.tokenize(longText, "text", FOLDER.toString()).first();
    assertThat(((Tensor) row.get(1)).shape()).containsExactly(2002);
  }

  @Test
  void aSavedStageTruncatesAsTheConfigSays() throws IOException {
    String path = scratch.resolve("stage").toString();
    new TextTokenizer()
        .setInputCol("text")
        .setOutputCol("ids")
        .setTokenizer(FOLDER.toString())
        .setMaxLength(6)
        .save(path);
    assertThat(json(TextTokenizer.read().load(path).transform(texts()).select("ids")))
        .isEqualTo(expected("truncated").toString());
  }

  @Test
  void chunksHaveThePlacesThatPythonGives() throws IOException {
    Dataset<Row> chunks = Tensors.tokenize(texts(), "text", FOLDER.toString(), 8, 2);
    assertThat(json(chunks.select("text", "chunk_index", "chunk_start", "chunk_end", "input_ids")))
        .isEqualTo(expected("chunks").toString());
    Dataset<Row> onlyNull = texts().where("text IS NULL");
    assertThat(json(Tensors.tokenize(onlyNull, "text", FOLDER.toString(), 8, 2)))
        .isEqualTo("[[1,null,null,null,null,null]]");
  }

  @Test
  void badArgumentsAreRefusedBeforeAnyJob() {
    String folder = FOLDER.toString();
    assertThatThrownBy(() -> Tensors.tokenize(texts(), "id", folder))
        .hasMessageContaining("takes text");
    assertThatThrownBy(() -> Tensors.tokenize(texts(), "text", folder, 4, 2))
        .hasMessageContaining("Give one from 0 to 1");
    assertThatThrownBy(() -> Tensors.tokenize(texts(), "text", scratch.toString()))
        .hasMessageContaining("has no tokenizer.json");
  }
}
