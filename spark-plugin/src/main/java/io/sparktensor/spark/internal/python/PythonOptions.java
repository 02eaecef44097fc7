package io.sparktensor.spark.internal.python;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.internal.block.ElementBudget;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.load.ColumnRule;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.order.UnevenSteps;
import io.sparktensor.spark.internal.train.DataFrameLoaderSpec;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/**
 * Reads the loader options that {@code _options.py} has checked and written. Python collates by
 * itself, so only those that choose a DataFrame's rows and batches come here.
 */
final class PythonOptions {
  private PythonOptions() {}

  static DataFrameLoaderSpec plan(String name, Dataset<Row> frame, String text) throws IOException {
    ObjectMapper mapper = new ObjectMapper();
    JsonNode json = mapper.readTree(text);
    LoadOptions options = new LoadOptions();
    options.batchSize = mapper.convertValue(json.get("batch_size"), Integer.class);
    options.threads = mapper.convertValue(json.get("threads"), Integer.class);
    options.maxBatchBytes = json.path("max_batch_bytes").asLong(options.maxBatchBytes);
    options.dropLast = json.path("drop_last").asBoolean();
    options.seed = json.path("seed").asLong();
    options.shufflesPartitions = json.path("shuffle_partitions").asBoolean();
    options.key = json.path("key").textValue();
    options.exchange = json.path("exchange").asBoolean(options.exchange);
    if (json.hasNonNull("fill_uneven")) {
      options.evenOut(UnevenSteps.FILL, json.get("fill_uneven").asText());
    } else if (json.path("drop_uneven").asBoolean()) {
      options.evenOut(UnevenSteps.DROP, null);
    }
    if (json.hasNonNull("shuffle_seed")) {
      options.shuffle(LoadOptions.Shuffle.FULL, json.get("shuffle_seed").longValue());
    }
    if (json.hasNonNull("shuffle_buffer_bytes")) {
      options.shuffle = LoadOptions.Shuffle.BUFFER;
      options.bufferBytes = json.get("shuffle_buffer_bytes").longValue();
    }
    if (json.hasNonNull("resume")) {
      options.resume = ResumeState.parse(json.get("resume").asText());
    }
    if (json.hasNonNull("element_budget")) {
      JsonNode budget = json.get("element_budget");
      int[] bounds = mapper.convertValue(budget.get(2), int[].class);
      options.budget = ElementBudget.of(budget.get(0).asText(), budget.get(1).intValue(), bounds);
    }
    // These rules only have the columns checked, and given a hint where they may be null.
    Map<String, ColumnRule> rules = new HashMap<>();
    json.path("collated").forEach(column -> rules.put(column.asText(), ColumnRule.DEFAULT));
    json.path("nullable")
        .forEach(column -> rules.put(column.asText(), ColumnRule.DEFAULT.withFill(0)));
    options.rules = rules;
    return DataFrameLoaderSpec.plan(name, frame, options);
  }
}
