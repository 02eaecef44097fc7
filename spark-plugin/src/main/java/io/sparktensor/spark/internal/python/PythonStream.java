package io.sparktensor.spark.internal.python;

import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.column.TaskResources;
import io.sparktensor.internal.load.BatchGrouper;
import io.sparktensor.internal.load.BatchSampler;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.internal.memory.PageableMemory;
import io.sparktensor.spark.internal.train.DriverBlocks;
import io.sparktensor.spark.internal.train.LoaderSpec;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.spark.api.java.JavaRDD;

/**
 * One pass on the driver that has no spool. Its batches are chosen here, as for Java, and go to
 * Python in blocks, by way of the socket: such a pass writes nothing to disk.
 */
final class PythonStream {
  private static final long BLOCK_BYTES = 2 << 20;

  private final Wire wire;
  private final StatsCounter meter;
  private final TaskResources workspace;
  private final DriverBlocks blocks;
  private final BatchSampler feed;
  private final CompletableFuture<Boolean> ended = new CompletableFuture<>();

  PythonStream(JavaRDD<RowReader> rows, LoaderSpec load, int epoch, StatsCounter meter, Wire wire) {
    this.wire = wire;
    this.meter = meter;
    this.workspace = new TaskResources(load.hosts().current(), 1, PageableMemory.INSTANCE);
    this.blocks = new DriverBlocks(rows, load);
    try {
      this.feed = blocks.feed(epoch, workspace, meter);
    } catch (RuntimeException e) {
      workspace.close();
      throw e;
    }
  }

  /** Sends as fast as Python empties the socket, and returns when the pass has ended. */
  void send() throws IOException {
    try (feed;
        workspace) {
      wire.send(JsonNodeFactory.instance.objectNode().put("state", feed.start().toString()));
      BlockBuilder builder = new BlockBuilder(blocks.schema(), workspace.pool());
      BatchGrouper groups = new BatchGrouper(feed, () -> BLOCK_BYTES, meter);
      for (List<BatchSampler.Batched> group = groups.next(); group != null; group = groups.next()) {
        ObjectNode header = JsonNodeFactory.instance.objectNode();
        ArrayNode batches = header.putArray("batches");
        builder.expect(
            group.stream().mapToInt(batch -> batch.rows().size()).sum(),
            group.stream().mapToLong(batch -> batch.rows().bytes()).sum());
        for (BatchSampler.Batched batch : group) {
          builder.add(batch.rows());
          batches
              .addArray()
              .add(batch.rows().size())
              .add(batch.rows().realRows())
              .add(batch.state().step())
              .add(batch.state().data());
          batch.rows().close();
        }
        Block block = builder.finish();
        wire.send(header, block);
        block.release();
      }
    } finally {
      ended.complete(true);
    }
  }

  /** Returns once the pass has cancelled its job and freed its threads. */
  void stop() {
    try {
      Failures.closeAll(List.<AutoCloseable>of(wire, workspace.threads(), blocks));
    } finally {
      ended.join();
    }
  }
}
