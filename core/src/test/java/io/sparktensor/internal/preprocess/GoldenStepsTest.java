package io.sparktensor.internal.preprocess;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.testing.TestFiles;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/**
 * Holds the stored steps to the results in a file, to which Python's {@code test_steps.py} holds
 * its own. To add a case, append a line with a name, steps and columns: one run fills in the rest.
 */
class GoldenStepsTest {
  private static final Path FILE =
      TestFiles.ROOT.resolve("core/src/test/resources/golden-steps.jsonl");

  @Test
  void everyCaseGivesItsResultOrItsRefusal() throws IOException {
    List<String> lines = Files.readAllLines(FILE);
    List<String> filled = new ArrayList<>();
    for (String line : lines) {
      ObjectNode golden = Json.read("A case", line, ObjectNode.class);
      ObjectNode found = Json.read("A result", Json.write(outcome(golden)), ObjectNode.class);
      String name = golden.path("name").asText();
      if (golden.has("gives")) {
        assertThat((Object) found).as(name).isEqualTo(golden.retain("gives"));
        filled.add(line);
      } else if (golden.has("refusal")) {
        assertThat(found.path("refusal").asText())
            .as(name)
            .contains(golden.path("refusal").asText());
        filled.add(line);
      } else {
        filled.add(Json.write(golden.<JsonNode>setAll(found)));
      }
    }
    if (!filled.equals(lines)) {
      Files.write(FILE, filled);
    }
    assertThat(filled.equals(lines)).as("New cases were filled in. Read them.").isTrue();
  }

  /** Returns the columns that the steps have written, or their refusal. */
  private static Map<String, Object> outcome(JsonNode golden) {
    List<Column> given = new ArrayList<>();
    JsonNode columns = golden.path("columns");
    columns
        .fieldNames()
        .forEachRemaining(name -> given.add(GoldenColumns.read(name, columns.path(name))));
    try {
      Preprocessor steps =
          Preprocessor.parse("{\"version\":1,\"steps\":" + golden.path("steps") + "}");
      BatchColumns result =
          Internals.columns(steps.apply(Internals.batch(BatchColumns.onHeap(given))));
      Map<String, Object> gives = new LinkedHashMap<>();
      for (Column column : result.columns()) {
        if (!given.contains(column)) {
          gives.put(column.name(), GoldenColumns.written(column));
        }
      }
      return Map.of("gives", gives);
    } catch (TensorException refusal) {
      return Map.of("refusal", String.valueOf(refusal.getMessage()));
    }
  }
}
