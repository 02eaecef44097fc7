package io.sparktensor.spark.internal.python;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.DType;
import io.sparktensor.LoaderStats;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.Host;
import io.sparktensor.internal.column.Workspace;
import io.sparktensor.internal.dataset.State;
import io.sparktensor.internal.load.Destination;
import io.sparktensor.internal.load.Feed;
import io.sparktensor.internal.load.HostBatch;
import io.sparktensor.internal.load.HostBatches;
import io.sparktensor.internal.load.Meter;
import io.sparktensor.internal.load.RecordCursor;
import io.sparktensor.internal.memory.HostMemory;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.internal.memory.RetainedMemory;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.train.Load;
import io.sparktensor.spark.internal.train.LocalLoads;
import io.sparktensor.spark.internal.train.Spooled;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiFunction;
import java.util.stream.Stream;
import org.apache.spark.api.java.JavaRDD;
import org.jspecify.annotations.Nullable;

/**
 * One load as Python reads it: a pass at a time, pushed into a socket as fast as Python empties it.
 */
final class Served implements AutoCloseable {
  private final Load load;
  private final Meter meter;
  private final @Nullable Spooled spooled;
  private final BiFunction<Integer, Workspace, Feed> feed;
  private final Host host;
  private final RetainedMemory memory = new RetainedMemory(PageableMemory.INSTANCE);
  private @Nullable Pass current;
  private boolean closed;

  /** NumPy has every dtype. */
  private record Anywhere(HostMemory staging) implements Destination {
    @Override
    public DType accept(String name, DType dtype) {
      return dtype;
    }
  }

  private record Pass(HostBatches batches, Wire wire, CompletableFuture<Boolean> ended) {}

  private Served(
      Load load,
      Meter meter,
      @Nullable Spooled spooled,
      BiFunction<Integer, Workspace, Feed> feed) {
    this.load = load;
    this.meter = meter;
    this.spooled = spooled;
    this.feed = feed;
    this.host = load.hosts().current();
  }

  static Served of(Spooled spooled) {
    return new Served(
        spooled.load(),
        spooled.meter(),
        spooled,
        (epoch, workspace) -> spooled.shard().epoch(epoch, spooled.meter()));
  }

  static Served streaming(Load.Planned plan) {
    JavaRDD<RecordCursor> rows = plan.cursors();
    Meter meter = plan.load().stats().newMeter();
    return new Served(
        plan.load(),
        meter,
        null,
        (epoch, workspace) ->
            LocalLoads.driverFeed(rows, plan.load(), epoch, workspace, meter, pages -> {}));
  }

  ObjectNode describe() {
    State resume = load.options().resume;
    ObjectNode json = JsonNodeFactory.instance.objectNode();
    return spooled == null
        ? json.put("resumed_epoch", resume == null ? 0 : resume.epoch())
        : json.put("resumed_epoch", spooled.shard().start().epoch())
            .put("first_epoch", spooled.shard().firstEpoch())
            .put("rows", spooled.shard().rows())
            .put("steps", spooled.shard().steps())
            .put("state", spooled.shard().start().toString());
  }

  /** Ends the pass before, and returns when this one has ended. */
  void send(int epoch, Wire wire) throws IOException {
    Pass pass = start(epoch, wire);
    try (HostBatches batches = pass.batches()) {
      wire.send(JsonNodeFactory.instance.objectNode().put("state", batches.start().toString()));
      for (HostBatch next = batches.next(); next != null; next = batches.next()) {
        try (HostBatch batch = next) {
          wire.send(batch);
        }
      }
    } finally {
      pass.ended().complete(true);
    }
  }

  private synchronized Pass start(int epoch, Wire wire) {
    if (closed) {
      throw new CancellationException("The loader is closed.");
    }
    endPass();
    HostBatches batches =
        new HostBatches(
            host,
            load.options(),
            Schemas.columns(load.schema()),
            new Anywhere(memory),
            meter,
            workspace -> feed.apply(epoch, workspace));
    current = new Pass(batches, wire, new CompletableFuture<>());
    return current;
  }

  /** Returns once the pass has cancelled its job and freed its threads and memory. */
  synchronized void endPass() {
    Pass pass = current;
    current = null;
    if (pass != null) {
      try {
        Failures.closeAll(List.<AutoCloseable>of(pass.wire(), pass.batches()::stop));
      } finally {
        // This outlasts an interrupt, as it must: the pass reads the spool, which is unmapped next.
        pass.ended().join();
      }
    }
  }

  /** Adds what Python has counted, by the names of {@link Meter#names}, and returns the whole. */
  ObjectNode stats(JsonNode counted) {
    counted
        .fieldNames()
        .forEachRemaining(
            name -> meter.add(Meter.names().indexOf(name), counted.get(name).longValue()));
    LoaderStats own = meter.snapshot();
    // The scan runs in Spark's tasks, which count for the whole job.
    Stream<LoaderStats.Stage> scan =
        load.stats().total().stages().stream().filter(stage -> stage.name().equals("scan"));
    LoaderStats stats =
        new LoaderStats(
            Stream.concat(scan, own.stages().stream()).toList(),
            own.waited(),
            own.consuming(),
            own.droppedRows(),
            own.route());
    ObjectNode json =
        JsonNodeFactory.instance
            .objectNode()
            .put("waited", seconds(stats.waited()))
            .put("consuming", seconds(stats.consuming()))
            .put("dropped_rows", stats.droppedRows())
            .put("route", stats.route())
            .put("verdict", stats.verdict())
            .put("text", stats.toString());
    ObjectNode stages = json.putObject("stages");
    for (LoaderStats.Stage stage : stats.stages()) {
      stages
          .putObject(stage.name())
          .put("rows", stage.rows())
          .put("bytes", stage.bytes())
          .put("busy", seconds(stage.busy()))
          .put("waited", seconds(stage.waited()));
    }
    return json;
  }

  private static double seconds(Duration time) {
    return time.toNanos() / 1e9;
  }

  @Override
  public synchronized void close() {
    if (!closed) {
      closed = true;
      load.stats().conclude(meter.snapshot());
      Failures.closeAll(
          Stream.<AutoCloseable>of(this::endPass, spooled == null ? null : spooled.spool(), memory)
              .filter(Objects::nonNull)
              .toList());
    }
  }
}
