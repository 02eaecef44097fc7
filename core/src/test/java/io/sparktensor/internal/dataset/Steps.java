package io.sparktensor.internal.dataset;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.Snapshot;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.load.BatchSampler;
import io.sparktensor.internal.load.DatasetShard;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.internal.load.WorkerRank;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** Runs datasets with no torch, by descriptions in JSON that Python's tests share. */
final class Steps {
  static final ObjectMapper JSON = new ObjectMapper();

  private Steps() {}

  /** Takes one part of each split in turn. */
  static Snapshot part(Snapshot whole, JsonNode splits) {
    Snapshot data = whole;
    for (JsonNode split : splits) {
      data =
          data.split(
                  JSON.convertValue(split.get("fractions"), double[].class),
                  split.get("seed").asLong(),
                  JSON.convertValue(split.get("by"), String[].class))
              .get(split.get("part").asInt());
    }
    return data;
  }

  static List<Long> ids(Snapshot data) {
    return data.get(LongStream.range(0, data.rows()).toArray()).values("id", Long.class).stream()
        .map(id -> requireNonNull(id))
        .toList();
  }

  /** Takes the options by Python's names. */
  static DatasetShard shard(
      ShardableDataset data, JsonNode given, @Nullable String state, WorkerRank worker) {
    LoadOptions options = new LoadOptions();
    options.batchSize = given.get("batch_size").asInt();
    options.windowBytes = given.get("window_bytes").asLong();
    options.spanBlocks = given.get("span_blocks").asInt();
    options.lanes = given.get("lanes").asInt();
    if (given.hasNonNull("shuffle_seed")) {
      options.shuffle = LoadOptions.Shuffle.FULL;
      options.seed = given.get("shuffle_seed").asLong();
    }
    options.resume = state == null ? null : ResumeState.parse(state);
    return new DatasetShard(data, options, worker, new StatsCounter(null, data.kind()));
  }

  /** One batch's ids, the numbers that seed its rows' transforms, and the state after it. */
  record Step(List<Long> ids, List<Long> numbers, String state) {}

  static List<Step> epoch(DatasetShard shard, int epoch) {
    List<Step> steps = new ArrayList<>();
    try (BatchSampler sampler = shard.epoch(epoch, shard.counter)) {
      for (BatchSampler.PlannedBatch batch; (batch = sampler.next()) != null; ) {
        try (RowSelection rows = batch.rows()) {
          steps.add(
              new Step(
                  IntStream.range(0, rows.size())
                      .mapToObj(i -> (Long) requireNonNull(rows.chunk(i).value(0, rows.row(i))))
                      .toList(),
                  IntStream.range(0, rows.size())
                      .mapToObj(i -> ((Block) rows.chunk(i)).id(rows.row(i)))
                      .toList(),
                  batch.state().toString()));
        }
      }
    }
    return steps;
  }

  /** Returns each step as a pair of its ids and its state. */
  static String asJson(List<Step> steps) {
    return JSON.valueToTree(steps.stream().map(step -> List.of(step.ids, step.state)).toList())
        .toString();
  }
}
