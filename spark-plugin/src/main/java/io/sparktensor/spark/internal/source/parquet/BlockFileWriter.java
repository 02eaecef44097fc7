package io.sparktensor.spark.internal.source.parquet;

import io.sparktensor.internal.block.BlockColumn;
import java.io.Closeable;
import java.io.IOException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.TaskAttemptContext;
import org.apache.parquet.column.ParquetProperties;
import org.apache.parquet.hadoop.CodecFactory;
import org.apache.parquet.hadoop.ColumnChunkPageWriteStore;
import org.apache.parquet.hadoop.ParquetFileWriter;
import org.apache.parquet.hadoop.ParquetOutputFormat;
import org.apache.parquet.hadoop.ParquetWriter;
import org.apache.parquet.hadoop.api.WriteSupport.WriteContext;
import org.apache.parquet.hadoop.codec.CodecConfig;
import org.apache.parquet.hadoop.metadata.CompressionCodecName;
import org.apache.parquet.schema.Type;
import org.apache.spark.sql.execution.datasources.parquet.ParquetWriteSupport;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Writes the columns of blocks as a Parquet file. Spark gives its schema and metadata, and
 * Parquet's library compresses the pages and writes their checksums, the indexes and the footer.
 */
@SuppressWarnings("deprecation") // The successors are not in Spark 3.5's Parquet.
final class BlockFileWriter implements Closeable {
  /** A row group's size is looked at about this often as it fills. */
  private static final int SIZE_CHECKS = 64;

  /** The row groups of all open files share half of the heap, at most. */
  private static final AtomicInteger OPEN = new AtomicInteger();

  private final Path path;
  private final Configuration conf;
  private final StructType table;
  private final WriteContext context;
  private final ParquetProperties settings;
  private final CompressionCodecName codec;
  private final CodecFactory codecs;
  private final long groupBytes;
  private @Nullable BufferedOutputFile output;
  private @Nullable ParquetFileWriter file;
  private @Nullable RowGroupWriter group;
  private boolean failed;
  private boolean closed;

  private BlockFileWriter(
      Path path, StructType table, TaskAttemptContext task, ParquetProperties settings) {
    this.path = path;
    this.conf = task.getConfiguration();
    this.table = table;
    this.context = new ParquetWriteSupport().init(conf);
    this.settings = settings;
    this.codec = CodecConfig.from(task).getCodec();
    this.codecs = new CodecFactory(conf, settings.getPageSizeThreshold());
    this.groupBytes = ParquetOutputFormat.getLongBlockSize(conf);
    this.group = newGroup();
    OPEN.incrementAndGet();
  }

  /** Returns null if a type or an option needs Spark's writer. The first write makes the file. */
  static @Nullable BlockFileWriter of(Path path, StructType table, TaskAttemptContext task) {
    Configuration conf = task.getConfiguration();
    ParquetProperties settings = WriterSettings.of(conf);
    return settings != null
            && ParquetOutputFormat.getWriteSupportClass(conf) == ParquetWriteSupport.class
            && Arrays.stream(table.fields()).allMatch(each -> RowGroupWriter.takes(each.dataType()))
        ? new BlockFileWriter(path, table, task, settings)
        : null;
  }

  void write(BlockColumn[] columns, int from, int to) throws IOException {
    failed = true;
    ParquetFileWriter target = file();
    long limit = Math.min(groupBytes, Runtime.getRuntime().maxMemory() / 2 / OPEN.get());
    int at = from;
    while (at < to) {
      int end = to;
      while (end - at > 1 && bytes(columns, at, end) > limit / SIZE_CHECKS) {
        end = at + (end - at) / 2;
      }
      requireNoStrayNull(columns, at, end);
      RowGroupWriter current = group == null ? newGroup() : group;
      current.add(columns, at, end);
      group = current;
      // It ends early rather than pass a block of the file system.
      long room = Math.min(limit, target.getNextRowGroupSize());
      if (current.bufferedBytes() + limit / SIZE_CHECKS > room) {
        group = null;
        current.writeTo(target);
      }
      at = end;
    }
    failed = false;
  }

  private static long bytes(BlockColumn[] columns, int from, int to) {
    long bytes = 0;
    for (BlockColumn column : columns) {
      bytes += column.bytes(from, to);
    }
    return bytes;
  }

  private void requireNoStrayNull(BlockColumn[] columns, int from, int to) {
    for (int i = 0; i < columns.length; i++) {
      if (columns[i].hasNulls()
          && context.getSchema().getType(i).isRepetition(Type.Repetition.REQUIRED)) {
        for (int row = from; row < to; row++) {
          if (columns[i].isNull(row)) {
            throw new IllegalStateException(
                "Column \"%s\" has a null, and its schema allows none. Declare it nullable."
                    .formatted(table.apply(i).name()));
          }
        }
      }
    }
  }

  private ParquetFileWriter file() throws IOException {
    if (file == null) {
      output = new BufferedOutputFile(path, conf);
      file =
          new ParquetFileWriter(
              output,
              context.getSchema(),
              ParquetFileWriter.Mode.CREATE,
              groupBytes,
              ParquetWriter.MAX_PADDING_SIZE_DEFAULT,
              settings.getColumnIndexTruncateLength(),
              settings.getStatisticsTruncateLength(),
              settings.getPageWriteChecksumEnabled());
      file.start();
    }
    return file;
  }

  private RowGroupWriter newGroup() {
    ColumnChunkPageWriteStore pages =
        new ColumnChunkPageWriteStore(
            codecs.getCompressor(codec),
            context.getSchema(),
            settings.getAllocator(),
            settings.getColumnIndexTruncateLength(),
            settings.getPageWriteChecksumEnabled());
    return new RowGroupWriter(table, context.getSchema(), settings, pages);
  }

  /** Completes the file. After a failed write, it gets no footer. */
  @Override
  public void close() throws IOException {
    if (closed) {
      return;
    }
    closed = true;
    try {
      if (!failed) {
        failed = true;
        if (group != null) {
          group.writeTo(file());
        }
        Map<String, String> metadata = new HashMap<>(context.getExtraMetaData());
        metadata.put(ParquetWriter.OBJECT_MODEL_NAME_PROP, "spark-tensor");
        file().end(metadata);
        failed = false;
      }
    } finally {
      OPEN.decrementAndGet();
      codecs.release();
      if (failed && output != null) {
        output.close();
      }
    }
  }
}
