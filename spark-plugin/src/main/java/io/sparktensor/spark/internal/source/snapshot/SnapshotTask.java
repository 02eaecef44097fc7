package io.sparktensor.spark.internal.source.snapshot;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.block.BlockBytes;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.Exchange;
import io.sparktensor.internal.block.MetadataColumn;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.internal.snapshot.Manifest;
import io.sparktensor.internal.snapshot.PartWriter;
import io.sparktensor.spark.internal.compat.Cluster;
import io.sparktensor.spark.internal.compat.Jobs;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.session.HadoopBytes;
import io.sparktensor.spark.internal.session.TaskEnvironments;
import io.sparktensor.spark.internal.source.values.ShuffleRecords;
import io.sparktensor.spark.internal.source.values.SparkColumns;
import java.io.IOException;
import java.io.Serializable;
import java.net.URI;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;
import org.apache.hadoop.fs.FSError;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.util.SerializableConfiguration;
import org.jspecify.annotations.Nullable;
import scala.Tuple2;

/**
 * The executors' part of writing a snapshot. Each task returns the manifest of its own blocks.
 *
 * @param folder where this write's blocks go, from the root
 */
record SnapshotTask(
    List<Manifest.ColumnEntry> columns,
    StructType schema,
    TaskEnvironments environments,
    Broadcast<SerializableConfiguration> conf,
    URI root,
    String folder,
    long blockBytes)
    implements Serializable {
  /** It bounds the offsets of a block whose rows take no bytes. */
  private static final int MOST_ROWS = 1 << 22;

  private static final int PIECE = 1024;

  List<byte[]> inOrder(JavaRDD<RowReader> rows) {
    return Jobs.cancellable(
        rows.context(), rows.map(reader -> write(reader, blockSchema(List.of())))::collect);
  }

  /** Orders all rows by a seeded hash of their positions, in as many partitions as they had. */
  List<byte[]> shuffled(JavaRDD<RowReader> rows, long seed) {
    int count = Math.max(1, rows.getNumPartitions());
    Exchange exchange = new Exchange(seed, count, count);
    JavaPairRDD<Integer, byte[]> dealt =
        Cluster.shuffle(
            Cluster.orderSensitive(rows)
                .mapPartitionsWithIndex(
                    (partition, only) -> split(only.next(), partition, exchange), false),
            count);
    try {
      return Jobs.cancellable(
          rows.context(),
          dealt.mapPartitions(blocks -> List.of(sort(blocks, exchange)).iterator())::collect);
    } finally {
      Cluster.deleteShuffle(dealt.rdd());
    }
  }

  private BlockSchema blockSchema(List<MetadataColumn> marks) {
    return new BlockSchema(new SparkColumns(schema, environments.timeZone()), marks);
  }

  private BlockSchema schemaWithIds() {
    return blockSchema(new LoadOptions().metadataColumns(true));
  }

  private Iterator<Tuple2<Integer, byte[]>> split(
      RowReader rows, int partition, Exchange exchange) {
    return ShuffleRecords.of(
        rows,
        partition,
        schemaWithIds(),
        new LoadOptions(),
        environments.taskPool(),
        exchange,
        false);
  }

  private byte[] sort(Iterator<Tuple2<Integer, byte[]>> blocks, Exchange exchange)
      throws IOException {
    try (Spool spool = new Spool(Cluster::newLocalFile, schemaWithIds())) {
      blocks.forEachRemaining(sent -> spool.add(BlockBytes.decode(spool.schema(), sent._2())));
      spool.seal(exchange, null, null, false);
      return write(new Sorted(spool), spool.schema().withoutMetadata());
    }
  }

  /** An attempt that fails deletes its files, since it may outlive its job's own clean-up. */
  private byte[] write(RowReader rows, BlockSchema blocks) throws IOException {
    TaskContext task = TaskContext.get();
    FileSystem system = HadoopBytes.rawSystem(new Path(root), conf.value().value());
    List<Path> made = new ArrayList<>();
    PartWriter writer =
        new PartWriter(
            new Manifest(columns, "{}", List.of(), false),
            String.format(
                Locale.ROOT, "%s/%05d-%d", folder, task.partitionId(), task.taskAttemptId()),
            file -> {
              Path path = new Path(new Path(root), file);
              made.add(path);
              return system.create(path, false);
            });
    try {
      writeBlocks(rows, blocks, writer, task);
      Tasks.checkAlive(task);
    } catch (Throwable e) {
      try {
        for (Path path : made) {
          system.delete(path, false);
        }
      } catch (IOException another) {
        e.addSuppressed(another);
      }
      throw e;
    }
    return writer.part().toBytes();
  }

  private void writeBlocks(RowReader rows, BlockSchema blocks, PartWriter writer, TaskContext task)
      throws IOException {
    BlockBuilder builder = new BlockBuilder(blocks, environments.taskPool());
    builder.expect(MOST_ROWS, blockBytes);
    for (boolean more = true; more; ) {
      Tasks.checkAlive(task);
      more = rows.read(builder, Math.min(PIECE, MOST_ROWS - builder.rows()), blockBytes, null);
      boolean full = builder.bytes() >= blockBytes || builder.rows() == MOST_ROWS;
      if (builder.rows() > 0 && (full || !more)) {
        builder.expect(builder.rows(), blockBytes);
        Block block = builder.finish();
        try {
          writer.write(block);
        } catch (IOException | FSError e) {
          throw SnapshotFolder.unwritable(new Path(root), e);
        }
        block.release();
      }
    }
  }

  /** Reads a spool's rows in their sorted order. */
  private static final class Sorted implements RowReader {
    private final Spool spool;
    private final long[] positions = new long[PIECE];
    private long next;

    Sorted(Spool spool) {
      this.spool = spool;
    }

    @Override
    public boolean read(BlockBuilder block, int rows, long bytes, @Nullable Records records) {
      int count = (int) Math.min(Math.min(rows, PIECE), spool.rows() - next);
      Arrays.setAll(positions, i -> next + i);
      RowSelection chosen = new RowSelection(0, count);
      spool.select(positions, count, chosen);
      for (int i = 0; i < count && block.bytes() < bytes; i++, next++) {
        block.add((Block) chosen.chunk(i), chosen.row(i), chosen.row(i) + 1);
      }
      return next < spool.rows();
    }
  }
}
