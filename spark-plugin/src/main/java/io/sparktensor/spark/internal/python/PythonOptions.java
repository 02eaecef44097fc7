package io.sparktensor.spark.internal.python;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.internal.block.ElementBudget;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.load.CollateOptions;
import io.sparktensor.internal.load.ColumnRule;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.spark.internal.train.LoaderSpec;
import io.sparktensor.torch.internal.DeviceChoice;
import java.io.IOException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** Reads the loader options that {@code _options.py} has checked and written. */
final class PythonOptions {

  private PythonOptions() {}

  static LoaderSpec.Planned plan(String name, Dataset<Row> frame, String text) throws IOException {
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
    given(json, "shuffle_partitions", on -> options.shufflesPartitions = on.asBoolean());
    given(json, "key", column -> options.key = column.asText());
    given(json, "exchange", exchange -> options.exchange = exchange.asBoolean());
    given(json, "resume", state -> options.resume = ResumeState.parse(state.asText()));
    given(json, "threads", count -> options.threads = count.intValue());
    given(
        json,
        "element_budget",
        budget ->
            options.budget =
                new ElementBudget(
                    budget.get(0).asText(),
                    budget.get(1).intValue(),
                    Arrays.stream(ints(budget.get(2))).boxed().toList()));
    // Python collates. These only have the columns checked, and hinted where they may be null.
    Map<String, ColumnRule> rules = new HashMap<>();
    json.path("collated").forEach(column -> rules.put(column.asText(), ColumnRule.DEFAULT));
    json.path("nullable")
        .forEach(column -> rules.put(column.asText(), ColumnRule.DEFAULT.withFill(0)));
    options.collation = new CollateOptions(rules, null);
    return LoaderSpec.plan(name, frame, options, DeviceChoice.AUTO, false);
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
