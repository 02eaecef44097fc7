package io.sparktensor.spark.internal.source;

import io.sparktensor.spark.internal.schema.SparkArrow;
import java.io.OutputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.TaskAttemptContext;
import org.apache.spark.sql.execution.datasources.OutputWriter;
import org.apache.spark.sql.execution.datasources.OutputWriterFactory;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** Makes the writer of each file, on an executor. */
final class WriterFactory extends OutputWriterFactory {
  private final Format format;
  private final @Nullable OutputWriterFactory parquet;
  private final String timeZone;

  WriterFactory(Format format, @Nullable OutputWriterFactory parquet, String timeZone) {
    this.format = format;
    this.parquet = parquet;
    this.timeZone = timeZone;
  }

  @Override
  public String getFileExtension(TaskAttemptContext task) {
    return parquet == null ? "." + format : parquet.getFileExtension(task);
  }

  @Override
  public OutputWriter newInstance(String name, StructType schema, TaskAttemptContext task) {
    Path path = new Path(name);
    ReadErrors.Work<OutputStream> create =
        () -> path.getFileSystem(task.getConfiguration()).create(path, false);
    SparkArrow arrow = new SparkArrow(timeZone);
    return new CheckedWriter(
        name,
        format,
        schema,
        complete ->
            switch (format) {
              case PARQUET -> new ParquetSink(path, complete, arrow, task);
              case ARROW -> new IpcSink(create, complete, arrow);
              default -> new ArraySink(create, complete, format);
            });
  }
}
