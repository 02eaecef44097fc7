package io.sparktensor.spark.internal.python;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Padding;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.dataset.State;
import io.sparktensor.internal.face.Faces;
import io.sparktensor.internal.load.Budget;
import io.sparktensor.internal.load.Collation;
import io.sparktensor.internal.load.ColumnRule;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.spark.internal.train.Load;
import io.sparktensor.torch.internal.DeviceChoice;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.apache.arrow.vector.ipc.ArrowStreamWriter;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** Reads the loader options that {@code _options.py} has checked and written. */
final class PythonOptions {
  /** The column that seeds a Python transform. */
  private static final String SEED = "__spark_tensor_seed";

  private PythonOptions() {}

  static Load.Planned plan(String name, Dataset<Row> frame, String text) throws IOException {
    JsonNode json = new ObjectMapper().readTree(text);
    LoadOptions options = new LoadOptions();
    given(json, "batch_size", rows -> options.batchSize = rows.intValue());
    given(json, "max_batch_bytes", bytes -> options.maxBatchBytes = bytes.longValue());
    given(json, "drop_last", drop -> options.dropLast = drop.asBoolean());
    given(
        json,
        "drop_uneven",
        drop -> options.evening = drop.asBoolean() ? LoadOptions.Evening.DROP : options.evening);
    given(
        json,
        "fill_uneven",
        column -> {
          options.evening = LoadOptions.Evening.FILL;
          options.realColumn = column.asText();
        });
    given(json, "seed", seed -> options.seed = seed.longValue());
    given(
        json,
        "shuffle_seed",
        seed -> {
          options.seed = seed.longValue();
          options.shuffle = LoadOptions.Shuffle.FULL;
        });
    given(
        json,
        "shuffle_buffer_bytes",
        bytes -> {
          options.bufferBytes = bytes.longValue();
          options.shuffle = LoadOptions.Shuffle.BUFFER;
        });
    given(json, "key", column -> options.key = column.asText());
    given(json, "exchange", exchange -> options.exchange = exchange.asBoolean());
    given(json, "resume", state -> options.resume = State.parse(state.asText()));
    given(json, "threads", count -> options.threads = count.intValue());
    given(
        json,
        "element_budget",
        budget ->
            options.budget =
                new Budget(
                    budget.get(0).asText(),
                    budget.get(1).intValue(),
                    Arrays.stream(ints(budget.get(2))).boxed().toList()));
    if (json.path("seeded").asBoolean()) {
      options.transforms = List.of((row, random) -> Map.of(SEED, random.nextLong()));
    }
    Map<String, ColumnRule> rules = new HashMap<>();
    json.path("rules")
        .fieldNames()
        .forEachRemaining(column -> rules.put(column, rule(json.path("rules").get(column))));
    boolean allArrow = json.path("all_arrow").asBoolean();
    options.collation = new Collation(rules, batch -> split(batch, allArrow));
    return Load.plan(name, frame, options, DeviceChoice.AUTO, false);
  }

  /** Columns that are not collated here go to Python as one Arrow stream. */
  private static Map<String, Object> split(Batch batch, boolean allArrow) throws IOException {
    String[] others =
        Faces.table(batch).columns().stream()
            .filter(column -> allArrow || column.type().form() == ColumnType.Form.OTHER)
            .map(column -> column.name())
            .toArray(String[]::new);
    if (others.length == 0) {
      return Map.of("columns", batch);
    }
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ArrowStreamWriter writer =
        new ArrowStreamWriter(batch.select(others).toArrow(), null, bytes)) {
      writer.writeBatch();
    }
    return Map.of("columns", batch.drop(others), "arrow", bytes.toByteArray());
  }

  private static ColumnRule rule(JsonNode json) {
    JsonNode pad = json.path("padding");
    Padding padding = null;
    if (pad.isObject()) {
      padding = Padding.with(number(pad.get("fill")));
      padding = pad.hasNonNull("axes") ? padding.onAxes(ints(pad.get("axes"))) : padding;
      padding = pad.get("left").asBoolean() ? padding.left() : padding;
      padding =
          pad.hasNonNull("length")
              ? padding.toLength(pad.get("length").intValue())
              : padding.toMultipleOf(pad.get("multiple_of").intValue());
    }
    return new ColumnRule(
        Checks.choice("A form", json.get("form").asText(), ColumnRule.Form.class),
        json.hasNonNull("dtype") ? DType.parse(json.get("dtype").asText()) : null,
        json.hasNonNull("fill") ? number(json.get("fill")) : null,
        padding);
  }

  /** JSON has no NaN or infinity, so floats come as text. */
  private static Number number(JsonNode json) {
    return json.isTextual() ? (Number) Double.valueOf(json.asText()) : json.numberValue();
  }

  private static int[] ints(JsonNode array) {
    return IntStream.range(0, array.size()).map(i -> array.get(i).intValue()).toArray();
  }

  private static void given(JsonNode json, String name, Consumer<JsonNode> use) {
    if (json.hasNonNull(name)) {
      use.accept(json.get(name));
    }
  }
}
