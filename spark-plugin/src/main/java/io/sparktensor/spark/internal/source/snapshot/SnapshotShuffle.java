package io.sparktensor.spark.internal.source.snapshot;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBytes;
import io.sparktensor.internal.block.BlockPartitioner;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.BucketFiles;
import io.sparktensor.internal.block.Exchange;
import io.sparktensor.internal.block.LinkedFiles;
import io.sparktensor.internal.block.MetadataColumn;
import io.sparktensor.internal.block.RunMerger;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.internal.load.RowsToBlocks;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.spark.internal.compat.Cluster;
import io.sparktensor.spark.internal.compat.Jobs;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.source.values.ShuffleRecords;
import java.io.File;
import java.io.IOException;
import java.io.Serializable;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.hadoop.fs.FileUtil;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/**
 * Writes a snapshot's rows in the order of a seeded hash of their positions, in as many partitions
 * as they had. A first stage sorts them in runs, and a second merges the runs of each partition.
 *
 * <p>On a cluster, the runs go through Spark's shuffle, and then a spool. Where all tasks share one
 * JVM, they go through {@link BucketFiles}. That saves what only a network needs: serializing,
 * compressing, joining the files, and fetching. There, tensors that {@link JobLinks} can leave in
 * their Parquet files are copied only once, into their blocks. All ways give the same blocks.
 */
record SnapshotShuffle(SnapshotTask task, Exchange exchange) implements Serializable {
  /** A task holds a file open for each partition. Spark's own limit for that is the same. */
  private static final int MOST_FILES = 200;

  /** Returns the manifest of each partition's blocks. */
  static List<byte[]> run(SnapshotTask task, JavaRDD<RowReader> rows, long seed)
      throws IOException {
    int count = Math.max(1, rows.getNumPartitions());
    SnapshotShuffle shuffle = new SnapshotShuffle(task, new Exchange(seed, count, count));
    return rows.context().isLocal() && count <= MOST_FILES
        ? shuffle.throughFiles(rows)
        : shuffle.throughSpark(rows);
  }

  private List<byte[]> throughSpark(JavaRDD<RowReader> rows) {
    JavaPairRDD<Integer, byte[]> dealt =
        Cluster.shuffle(
            Cluster.orderSensitive(rows)
                .mapPartitionsWithIndex(
                    (partition, only) -> ShuffleRecords.of(split(only.next(), partition)), false),
            exchange.buckets());
    try {
      return Jobs.cancellable(
          rows.context(),
          dealt.mapPartitions(blocks -> List.of(spoolAndMerge(blocks)).iterator())::collect);
    } finally {
      Cluster.deleteShuffle(dealt.rdd());
    }
  }

  private byte[] spoolAndMerge(Iterator<Tuple2<Integer, byte[]>> blocks) throws IOException {
    try (Spool spool = new Spool(Cluster::newLocalFile, schema())) {
      blocks.forEachRemaining(sent -> spool.add(BlockBytes.decode(spool.schema(), sent._2())));
      spool.seal();
      return merge(spool.blocks(), spool.schema());
    }
  }

  private List<byte[]> throughFiles(JavaRDD<RowReader> rows) throws IOException {
    // One for each partition of the input, so that all of Spark's local disks are used.
    List<File> folders = new ArrayList<>();
    try (JobLinks links = new JobLinks()) {
      while (folders.size() < rows.getNumPartitions()) {
        folders.add(Files.createDirectory(Cluster.newLocalFile()).toFile());
      }
      List<Tuple2<Long, long[]>> sent =
          new ArrayList<>(
              Jobs.cancellable(
                  rows.context(),
                  rows.mapPartitionsWithIndex(
                          (partition, only) ->
                              List.of(send(only.next(), partition, folders.get(partition), links))
                                  .iterator(),
                          false)
                      ::collect));
      JavaRDD<Integer> buckets =
          JavaSparkContext.fromSparkContext(rows.context())
              .parallelize(
                  IntStream.range(0, exchange.buckets()).boxed().toList(), exchange.buckets());
      List<byte[]> parts =
          Jobs.cancellable(
              rows.context(),
              buckets.map(bucket -> mapAndMerge(bucket, folders, sent, links))::collect);
      links.requireUntouched();
      return parts;
    } finally {
      folders.forEach(FileUtil::fullyDelete);
    }
  }

  /**
   * Returns the attempt's number, and the size of each of its files. Spark keeps the result of one
   * attempt, so the files of any other are never read.
   */
  private Tuple2<Long, long[]> send(RowReader rows, int partition, File folder, JobLinks job) {
    TaskContext context = TaskContext.get();
    long attempt = context.taskAttemptId();
    try (LinkedFiles links = job.open()) {
      long[] sizes =
          BucketFiles.write(
              split(links == null ? rows : rows.linking(links), partition),
              exchange.buckets(),
              bucket -> file(folder, attempt, bucket).toPath());
      Tasks.checkAlive(context);
      return new Tuple2<>(attempt, sizes);
    } catch (Throwable e) {
      // It may outlive its job's own clean-up.
      IntStream.range(0, exchange.buckets())
          .forEach(bucket -> FileUtil.fullyDelete(file(folder, attempt, bucket)));
      throw e;
    }
  }

  /** Its last step deletes the bucket's files, so the disk never holds all rows twice. */
  private byte[] mapAndMerge(
      int bucket, List<File> folders, List<Tuple2<Long, long[]>> sent, JobLinks job)
      throws IOException {
    BlockSchema schema = schema();
    List<File> read = new ArrayList<>();
    byte[] part;
    try (LinkedFiles links = job.open();
        BucketFiles files = new BucketFiles(schema, links)) {
      for (int i = 0; i < sent.size(); i++) {
        long size = sent.get(i)._2()[bucket];
        if (size > 0) {
          File file = file(folders.get(i), sent.get(i)._1(), bucket);
          files.add(file.toPath(), size);
          read.add(file);
        }
      }
      part = merge(files.blocks(), schema);
    }
    read.forEach(FileUtil::fullyDelete);
    return part;
  }

  private static File file(File folder, long attempt, int bucket) {
    return new File(folder, attempt + "-" + bucket);
  }

  private BlockPartitioner split(RowReader rows, int partition) {
    BlockSchema schema = schema();
    BufferPool pool = task.environments().taskPool();
    return new BlockPartitioner(
        new RowsToBlocks(rows, schema, new LoadOptions(), partition, pool),
        exchange,
        schema,
        pool,
        true);
  }

  private byte[] merge(List<Block> blocks, BlockSchema schema) throws IOException {
    RunMerger merger = new RunMerger(blocks, exchange, schema, task.environments().taskPool());
    return task.write(
        (block, rows, bytes, records) -> merger.read(block, rows, bytes), schema.withoutMetadata());
  }

  private BlockSchema schema() {
    return task.blockSchema(List.of(MetadataColumn.ID));
  }
}
