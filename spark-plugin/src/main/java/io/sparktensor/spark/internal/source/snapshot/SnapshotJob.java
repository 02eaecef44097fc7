package io.sparktensor.spark.internal.source.snapshot;

import io.sparktensor.TensorException;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.internal.snapshot.Manifest;
import io.sparktensor.internal.snapshot.PartWriter;
import io.sparktensor.spark.internal.session.Settings;
import io.sparktensor.spark.internal.session.TaskEnvironments;
import io.sparktensor.spark.internal.source.SnapshotRows;
import io.sparktensor.spark.internal.source.scan.QueryRows;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSError;
import org.apache.hadoop.fs.Path;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SaveMode;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.util.SerializableConfiguration;
import org.jspecify.annotations.Nullable;

/** Writes a DataFrame as a snapshot: its tasks write blocks, and the driver then the manifest. */
public final class SnapshotJob {
  private static final long LARGEST_BLOCK = 1L << 30;

  private final SnapshotFolder folder;
  private final Configuration conf;
  private final SaveMode mode;
  private final @Nullable Long shuffleSeed;

  /** The manifest when the job began, or null if there was none. */
  private final byte @Nullable [] before;

  /** What the latest attempt to commit replaces, and with what. */
  private @Nullable Manifest replaced;

  private @Nullable Manifest committed;

  private SnapshotJob(Path path, Configuration conf, SaveMode mode, @Nullable Long shuffleSeed)
      throws IOException {
    this.folder = new SnapshotFolder(path, conf);
    this.conf = conf;
    this.mode = mode;
    this.shuffleSeed = shuffleSeed;
    this.before = SnapshotRows.manifestIn(folder.root(), conf);
  }

  public static void run(
      Dataset<Row> data,
      String path,
      Configuration conf,
      SaveMode mode,
      @Nullable Long shuffleSeed,
      @Nullable Long blockBytes) {
    long size = blockBytes == null ? PartWriter.BLOCK_BYTES : blockBytes;
    if (size < 1 || size > LARGEST_BLOCK) {
      throw new TensorException(
          "The size of a block is %d. Give 1 to %d bytes.".formatted(size, LARGEST_BLOCK));
    }
    if (path.isEmpty() || data.schema().isEmpty()) {
      throw new TensorException("A snapshot needs a path, and at least one column. Give both.");
    }
    try {
      SnapshotJob job = new SnapshotJob(new Path(path), conf, mode, shuffleSeed);
      if (job.mayWrite()) {
        job.write(data, size);
      }
    } catch (IOException | FSError e) {
      throw SnapshotFolder.unwritable(path, e);
    }
  }

  private boolean mayWrite() throws IOException {
    if (before != null) {
      return mayReplace(before);
    }
    Optional<Path> uncommittedManifest =
        mode == SaveMode.Overwrite ? Optional.empty() : folder.uncommittedManifest();
    if (uncommittedManifest.isPresent()) {
      throw new TensorException(
          "An earlier write ended just before its last step. Move %s into %s, which completes it, or use the mode overwrite."
              .formatted(uncommittedManifest.get(), folder.root()));
    }
    Optional<String> foreignFile = folder.foreignFile();
    if (foreignFile.isPresent() && mode != SaveMode.Ignore) {
      throw new TensorException(
          "%s holds %s, and is no snapshot, so no mode writes there. Delete it, or use another path."
              .formatted(folder.root(), foreignFile.get()));
    }
    return foreignFile.isEmpty();
  }

  private boolean mayReplace(byte[] manifest) {
    if (mode == SaveMode.Ignore) {
      return false;
    }
    parse(manifest);
    if (mode == SaveMode.ErrorIfExists) {
      throw new TensorException(
          "%s holds a snapshot already. Use the mode overwrite, append or ignore."
              .formatted(folder.root()));
    }
    return true;
  }

  private Manifest parse(byte[] manifest) {
    try {
      return Manifest.parse(folder.root().toString(), manifest);
    } catch (TensorException e) {
      throw new TensorException(
          "%s holds a %s that is someone else's, damaged, or from a later release, so no mode writes there. Delete the folder, or use another path."
              .formatted(folder.root(), Manifest.FILE),
          e);
    }
  }

  private void write(Dataset<Row> data, long blockBytes) throws IOException {
    if (mode == SaveMode.Overwrite && before != null && missesAppends(data, parse(before))) {
      throw new TensorException(
          "Rows were appended to %s after this query read it, and the overwrite would lose them. Read it anew."
              .formatted(folder.root()));
    }
    Manifest base = mode == SaveMode.Append && before != null ? parse(before) : null;
    Dataset<Row> rows =
        base == null ? data : SnapshotColumns.aligned(data, SnapshotRows.schemaOf(base));
    Manifest empty = SnapshotColumns.describe(rows.schema());
    ManifestCommitter committer = folder.committer();
    committer.refuseDeadLocks();
    try {
      List<Manifest> parts = writeBlocks(rows, base == null ? empty : base, blockBytes);
      folder.checkWritten(parts);
      if (mustBeDurable()) {
        folder.syncBlockNames();
      }
      committer.commit(current -> next(current, empty, parts));
    } finally {
      if (!committer.mayHavePublished()) {
        folder.abort();
      }
    }
    if (committed != null) {
      if (mustBeDurable()) {
        folder.syncManifestName();
      }
      folder.cleanUp(replaced, committed);
    }
  }

  /**
   * Returns whether a power cut could otherwise cost earlier rows, which another writer may commit
   * while an append runs. A first write risks only its own, and their checksums would tell.
   */
  private boolean mustBeDurable() {
    return before != null || mode == SaveMode.Append;
  }

  private boolean missesAppends(Dataset<Row> data, Manifest current) {
    try {
      return SnapshotRelation.missesAppends(data, folder.root(), current);
    } catch (LinkageError e) {
      // With other internals, a query holds no version, and reads the manifest as it runs.
      return false;
    }
  }

  /** Applies the save mode to the manifest that is there now, which may be another writer's. */
  private byte @Nullable [] next(byte @Nullable [] current, Manifest empty, List<Manifest> parts)
      throws IOException {
    committed = null;
    if (current != null && !mayReplace(current)) {
      return null;
    }
    if (mode == SaveMode.Overwrite && !Arrays.equals(current, before)) {
      throw new TensorException(
          "Another job has written to %s since this overwrite began, so this one wrote nothing. Run it again to replace those rows too."
              .formatted(folder.root()));
    }
    replaced = current == null ? null : parse(current);
    Manifest base = mode == SaveMode.Append && replaced != null ? replaced : empty;
    StructType given = SnapshotRows.schemaOf(empty);
    StructType stored = SnapshotRows.schemaOf(base);
    SnapshotColumns.checkAppend(given, stored);
    if (!Arrays.equals(given.fieldNames(), stored.fieldNames())) {
      throw new TensorException(
          "Another job has given %s another order of columns since this append began, so this one wrote nothing. Run it again."
              .formatted(folder.root()));
    }
    committed = base.followedBy(parts, shuffleSeed != null);
    return committed.toBytes();
  }

  /** Returns the manifest of each partition's blocks. Its rows are held to the columns of start. */
  private List<Manifest> writeBlocks(Dataset<Row> data, Manifest start, long blockBytes)
      throws IOException {
    SparkSession spark = data.sparkSession();
    if (shuffleSeed != null) {
      Settings.checkSpoolAllowed(spark);
    }
    SnapshotTask task =
        new SnapshotTask(
            new ArrayList<>(start.columns()),
            data.schema().asNullable(),
            TaskEnvironments.of(spark),
            JavaSparkContext.fromSparkContext(spark.sparkContext())
                .broadcast(new SerializableConfiguration(conf)),
            folder.root().toUri(),
            folder.writeFolder(),
            blockBytes,
            mustBeDurable());
    JavaRDD<RowReader> rows = QueryRows.of(data).readers(() -> new StatsCounter(null));
    // Spark keeps the result of one attempt for each partition, and so one set of its blocks.
    List<byte[]> parts =
        shuffleSeed == null ? task.inOrder(rows) : SnapshotShuffle.run(task, rows, shuffleSeed);
    return parts.stream().map(part -> Manifest.parse("a task", part)).toList();
  }
}
