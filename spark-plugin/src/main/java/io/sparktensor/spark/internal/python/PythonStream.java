package io.sparktensor.spark.internal.python;

import com.fasterxml.jackson.databind.node.ArrayNode;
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
import io.sparktensor.internal.python.MessageChannel;
import io.sparktensor.spark.internal.train.DataFrameLoaderSpec;
import io.sparktensor.spark.internal.train.DriverBlocks;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.spark.api.java.JavaRDD;

/**
 * Streams one pass from the driver to Python, with no spool and so no disk. Batches are chosen as
 * for a Java loader, and are sent over the socket in blocks.
 */
final class PythonStream {
  private static final long BLOCK_BYTES = 2 << 20;

  private final MessageChannel channel;
  private final StatsCounter stats;
  private final TaskResources resources;
  private final DriverBlocks blocks;
  private final BatchSampler sampler;
  private final CompletableFuture<Boolean> ended = new CompletableFuture<>();

  PythonStream(
      JavaRDD<RowReader> rows,
      DataFrameLoaderSpec spec,
      int epoch,
      StatsCounter stats,
      MessageChannel channel) {
    this.channel = channel;
    this.stats = stats;
    this.resources = new TaskResources(spec.environment(), 1, PageableMemory.INSTANCE);
    this.blocks = new DriverBlocks(rows, spec);
    try {
      this.sampler = blocks.sampler(epoch, resources, stats);
    } catch (RuntimeException e) {
      resources.close();
      throw e;
    }
  }

  /** Sends as fast as Python empties the socket, and returns when the pass has ended. */
  void send() throws IOException {
    try (sampler;
        resources) {
      channel.send(MessageChannel.newHeader().put("state", sampler.start().toString()));
      BlockBuilder builder = new BlockBuilder(blocks.schema(), resources.pool());
      BatchGrouper groups = new BatchGrouper(sampler, () -> BLOCK_BYTES, stats);
      for (List<BatchSampler.PlannedBatch> group = groups.next();
          group != null;
          group = groups.next()) {
        ObjectNode header = MessageChannel.newHeader();
        ArrayNode batches = header.putArray("batches");
        builder.expect(
            group.stream().mapToInt(batch -> batch.rows().size()).sum(),
            group.stream().mapToLong(batch -> batch.rows().bytes()).sum());
        for (BatchSampler.PlannedBatch batch : group) {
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
        channel.send(header, block);
        block.release();
      }
    } finally {
      ended.complete(true);
    }
  }

  /** Returns once the pass has cancelled its job and freed its threads. */
  void stop() {
    try {
      Failures.closeAll(List.<AutoCloseable>of(channel, resources.threads(), blocks));
    } finally {
      ended.join();
    }
  }
}
