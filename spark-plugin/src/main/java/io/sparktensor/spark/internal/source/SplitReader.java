package io.sparktensor.spark.internal.source;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.internal.formats.FileRange;
import io.sparktensor.spark.internal.compat.Scala;
import java.io.IOException;
import java.io.Serializable;
import java.util.Iterator;
import java.util.List;
import java.util.NoSuchElementException;
import org.apache.spark.TaskContext;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.paths.SparkPath;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.execution.datasources.PartitionedFile;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.util.SerializableConfiguration;
import org.apache.spark.util.TaskCompletionListener;
import org.jspecify.annotations.Nullable;
import scala.Function1;

/**
 * Reads one split of one file, on an executor.
 *
 * @param plainParquet Spark's reader of the wanted columns that are no tensors; null if it has none
 */
record SplitReader(
    Broadcast<SerializableConfiguration> conf,
    Options options,
    StructType table,
    StructType wanted,
    @Nullable Function1<PartitionedFile, scala.collection.Iterator<InternalRow>> plainParquet)
    implements Function1<PartitionedFile, scala.collection.Iterator<InternalRow>>, Serializable {

  @Override
  public scala.collection.Iterator<InternalRow> apply(PartitionedFile part) {
    FileRange split = new FileRange(part.start(), part.length());
    return ReadErrors.file(
        part.toPath(),
        () -> {
          Rows rows =
              new Rows(
                  part,
                  DataFiles.open(
                      part.toPath(),
                      conf.value().value(),
                      options,
                      split,
                      path ->
                          requireNonNull(plainParquet).apply(at(part, SparkPath.fromPath(path)))));
          TaskContext.get()
              .addTaskCompletionListener((TaskCompletionListener) task -> rows.close());
          rows.start(table, wanted, split);
          return Scala.iterator(rows);
        });
  }

  private static PartitionedFile at(PartitionedFile part, SparkPath path) {
    return part.copy(
        InternalRow.empty(),
        path,
        part.start(),
        part.length(),
        part.locations(),
        part.modificationTime(),
        part.fileSize(),
        part.otherConstantMetadataColumnValues());
  }

  /** Closes its file at the last row, since one task may read thousands of files. */
  private static final class Rows implements Iterator<InternalRow> {
    private final Object path;
    private final long listedSize;
    private @Nullable DataFile file;
    private DataFile.Cursor cursor = row -> false;
    private @Nullable Object[] values = {};
    private boolean ready;

    Rows(PartitionedFile part, DataFile file) {
      this.path = part.toPath();
      this.listedSize = part.fileSize();
      this.file = file;
    }

    void start(StructType given, StructType selected, FileRange split) throws IOException {
      DataFile source = requireNonNull(file);
      StructType table = DataFiles.spelled(given, source);
      StructType wanted = DataFiles.spelled(selected, source);
      if (source.size() != listedSize) {
        throw new TensorException(
            "It has %d bytes, and had %d when it was listed. Read it anew, or run REFRESH TABLE."
                .formatted(source.size(), listedSize));
      }
      DataFiles.requireTable(source, table);
      values = new Object[wanted.size()];
      cursor = source.read(List.of(table.fieldNames()), List.of(wanted.fields()), split);
    }

    @Override
    public boolean hasNext() {
      ready = ready || ReadErrors.file(path, () -> cursor.next(values));
      if (!ready) {
        close();
      }
      return ready;
    }

    @Override
    public InternalRow next() {
      if (!hasNext()) {
        throw new NoSuchElementException();
      }
      ready = false;
      return new GenericInternalRow(values);
    }

    void close() {
      DataFile open = file;
      file = null;
      cursor = row -> false;
      values = new Object[0];
      if (open != null) {
        open.close();
      }
    }
  }
}
