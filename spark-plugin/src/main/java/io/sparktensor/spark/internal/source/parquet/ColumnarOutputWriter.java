package io.sparktensor.spark.internal.source.parquet;

import io.sparktensor.spark.internal.source.values.BlockRows;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.function.Supplier;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.TaskAttemptContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.execution.datasources.OutputWriter;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/**
 * Writes one file. If its first row comes straight from {@link BlockRows}, later rows are only
 * counted, and their columns are written when their block ends. Otherwise Spark's writer gets them.
 */
final class ColumnarOutputWriter extends OutputWriter {
  private final String path;
  private final StructType schema;
  private final TaskAttemptContext task;
  private final Supplier<OutputWriter> sparks;
  private @Nullable OutputWriter chosen;

  ColumnarOutputWriter(
      String path, StructType schema, TaskAttemptContext task, Supplier<OutputWriter> sparks) {
    this.path = path;
    this.schema = schema;
    this.task = task;
    this.sparks = sparks;
  }

  @Override
  public String path() {
    return path;
  }

  @Override
  public void write(InternalRow row) {
    if (chosen == null) {
      BlockRows source = BlockRows.sourceOf(row);
      chosen = source == null ? sparks.get() : open(source);
    }
    chosen.write(row);
  }

  @Override
  public void close() {
    if (chosen == null) {
      chosen = sparks.get();
    }
    chosen.close();
  }

  private OutputWriter open(BlockRows source) {
    BlockFileWriter file;
    try {
      file = BlockFileWriter.of(new Path(path), schema, task);
    } catch (LinkageError e) {
      LoggerFactory.getLogger(ColumnarOutputWriter.class)
          .warn(
              "Spark writes {} from rows, since its Parquet library has other internals.", path, e);
      file = null;
    }
    if (file == null) {
      return sparks.get();
    }
    source.stopMakingRows();
    return new FromBlocks(source, file);
  }

  private final class FromBlocks extends OutputWriter {
    private final BlockRows source;
    private final BlockFileWriter file;

    // The rows of the source's block that are counted, and not yet written.
    private int from;
    private int count;

    FromBlocks(BlockRows source, BlockFileWriter file) {
      this.source = source;
      this.file = file;
    }

    @Override
    public String path() {
      return path;
    }

    @Override
    public void write(InternalRow unmade) {
      if (count++ == 0) {
        from = source.lastRow();
      }
      if (source.blockHasEnded()) {
        flush();
      }
    }

    private void flush() {
      int end = from + count;
      count = 0;
      try {
        file.write(source.columns(), from, end);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }

    /** A limit on a file's rows may end it within a block, which the source then still holds. */
    @Override
    public void close() {
      try (file) {
        if (count > 0) {
          flush();
        }
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }
}
