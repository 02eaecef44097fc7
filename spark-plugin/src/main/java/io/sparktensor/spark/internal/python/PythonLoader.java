package io.sparktensor.spark.internal.python;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.LoaderStats;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.internal.load.SpoolShard;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.internal.python.MessageChannel;
import io.sparktensor.spark.internal.train.DataFrameLoaderSpec;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CancellationException;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.api.java.JavaRDD;
import org.jspecify.annotations.Nullable;

/**
 * The Java side of a Python loader over a DataFrame. It has either a spool, whose files Python
 * maps, or a stream of blocks.
 */
final class PythonLoader implements AutoCloseable {
  private final DataFrameLoaderSpec spec;
  private final StatsCounter stats;
  private final @Nullable SpoolShard shard;
  private final @Nullable JavaRDD<RowReader> rows;
  private @Nullable PythonStream current;
  private boolean closed;

  /** With no {@code shard}, it streams. */
  PythonLoader(DataFrameLoaderSpec spec, @Nullable SpoolShard shard) {
    this.spec = spec;
    this.stats = shard == null ? spec.stats().newCounter() : shard.counter;
    this.shard = shard;
    this.rows = shard == null ? spec.readers() : null;
  }

  ObjectNode describe() {
    ResumeState resume = spec.options().resume;
    ObjectNode json =
        MessageChannel.newHeader().put("resumed_epoch", resume == null ? 0 : resume.epoch());
    ObjectNode hints = json.putObject("hints");
    spec.columns().stream()
        .filter(ColumnType::isTensor)
        .forEach(column -> hints.put(column.name(), column.spec().signature()));
    if (shard == null) {
      return json;
    }

    Path order = shard.spool().orderFile();
    ArrayNode files = json.putArray("blocks");
    shard.spool().blockFiles().forEach(file -> files.add(file.toAbsolutePath().toString()));
    ArrayNode links = json.putArray("links");
    shard.spool().linkedFiles().forEach(file -> links.add(file.toAbsolutePath().toString()));
    return json.put("order", order == null ? null : order.toAbsolutePath().toString())
        .put("first_epoch", shard.firstEpoch())
        .put("largest_row", shard.spool().largestRow())
        .put("rank", shard.rank())
        .put("rows", shard.rows())
        .put("batches", shard.ownBatches())
        .put("steps", shard.steps())
        .put("state", shard.start().toString());
  }

  void check(ResumeState state) {
    requireNonNull(shard).check(state);
  }

  void verify() {
    requireNonNull(shard).spool().verify();
  }

  /** Stops any earlier pass, streams this epoch, and returns when it has ended. */
  void stream(int epoch, MessageChannel channel) throws IOException {
    start(epoch, channel).send();
  }

  private synchronized PythonStream start(int epoch, MessageChannel channel) {
    if (closed) {
      throw new CancellationException("The loader is closed.");
    }
    endPass();
    current = new PythonStream(requireNonNull(rows), spec, epoch, stats, channel);
    return current;
  }

  synchronized void endPass() {
    PythonStream pass = current;
    current = null;
    if (pass != null) {
      pass.stop();
    }
  }

  /** Adds Python's counters, keyed by {@link StatsCounter#names}, and returns the totals. */
  ObjectNode stats(JsonNode counted) {
    counted
        .fieldNames()
        .forEachRemaining(
            name -> stats.add(StatsCounter.names().indexOf(name), counted.get(name).longValue()));
    ObjectNode json = MessageChannel.newHeader().put("route", stats.toStats().route());
    ObjectNode counts = json.putObject("counts");
    List<String> names = StatsCounter.names();
    IntStream.range(0, names.size()).forEach(slot -> counts.put(names.get(slot), stats.get(slot)));
    // The scan runs in Spark's tasks, which count for the whole job.
    LoaderStats.Stage scan = spec.stats().total().stage("scan");
    counts
        .put("scan rows", scan.rows())
        .put("scan bytes", scan.bytes())
        .put("scan busy (ns)", scan.busy().toNanos());
    return json;
  }

  @Override
  public synchronized void close() {
    if (!closed) {
      closed = true;
      spec.stats().addVerdict(stats.toStats());
      Failures.closeAll(
          Stream.<AutoCloseable>of(this::endPass, shard).filter(Objects::nonNull).toList());
    }
  }
}
