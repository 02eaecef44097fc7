package io.sparktensor.spark.internal.source.snapshot;

import io.sparktensor.internal.Durability;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.MetadataColumn;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.internal.snapshot.Manifest;
import io.sparktensor.internal.snapshot.PartWriter;
import io.sparktensor.spark.internal.compat.Jobs;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.session.HadoopBytes;
import io.sparktensor.spark.internal.session.LocalFiles;
import io.sparktensor.spark.internal.session.TaskEnvironments;
import io.sparktensor.spark.internal.source.values.SparkColumns;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.Serializable;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FSError;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.StreamCapabilities;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.util.SerializableConfiguration;

/**
 * The executors' part of writing a snapshot. Each task returns the manifest of its own blocks.
 *
 * @param folder where this write's blocks go, from the root
 * @param durable whether each block must outlast a power cut
 */
record SnapshotTask(
    List<Manifest.ColumnEntry> columns,
    StructType schema,
    TaskEnvironments environments,
    Broadcast<SerializableConfiguration> conf,
    URI root,
    String folder,
    long blockBytes,
    boolean durable)
    implements Serializable {
  /** It bounds the offsets of a block whose rows take no bytes. */
  private static final int MOST_ROWS = 1 << 22;

  private static final int PIECE = 1024;

  List<byte[]> inOrder(JavaRDD<RowReader> rows) {
    return Jobs.cancellable(
        rows.context(), rows.map(reader -> write(reader, blockSchema(List.of())))::collect);
  }

  BlockSchema blockSchema(List<MetadataColumn> marks) {
    return new BlockSchema(new SparkColumns(schema, environments.timeZone()), marks);
  }

  /** An attempt that fails deletes its files, since it may outlive its job's own clean-up. */
  byte[] write(RowReader rows, BlockSchema blocks) throws IOException {
    TaskContext task = TaskContext.get();
    FileSystem system = HadoopBytes.rawSystem(new Path(root), conf.value().value());
    List<Path> made = new ArrayList<>();
    PartWriter writer =
        new PartWriter(
            new Manifest(columns, "{}", List.of(), false),
            String.format(
                Locale.ROOT, "%s/%05d-%d", folder, task.partitionId(), task.taskAttemptId()),
            new PartWriter.Creator() {
              @Override
              public OutputStream create(String file) throws IOException {
                Path path = new Path(new Path(root), file);
                made.add(path);
                return LocalFiles.newFile(system, path);
              }

              @Override
              public void finish(OutputStream out) throws IOException {
                if (durable) {
                  sync(out);
                }
              }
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

  /** An object store has no such call, and needs none. */
  private static void sync(OutputStream out) throws IOException {
    if (out instanceof FileOutputStream local) {
      Durability.sync(local.getChannel());
    } else if (out instanceof FSDataOutputStream other
        && other.hasCapability(StreamCapabilities.HSYNC)) {
      other.hsync();
    }
  }

  private void writeBlocks(RowReader rows, BlockSchema blocks, PartWriter writer, TaskContext task)
      throws IOException {
    BlockBuilder builder = new BlockBuilder(blocks, environments.taskPool());
    builder.copyLinkedRows();
    // The last row takes a block past its size.
    builder.expect(MOST_ROWS, blockBytes + blockBytes / 4);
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
}
