package io.sparktensor.spark.internal.source.scan;

import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.block.LinkedFiles;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.internal.parquet.ColumnValues;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.source.ReadErrors;
import io.sparktensor.udt.internal.TensorFields;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.OptionalLong;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.TaskContext;
import org.apache.spark.executor.InputMetrics;
import org.apache.spark.rdd.InputFileBlockHolder;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.BasePredicate;
import org.apache.spark.sql.catalyst.expressions.Predicate;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.util.TaskCompletionListener;
import org.jspecify.annotations.Nullable;

/**
 * Decodes Parquet pages into a block's columns. A filter's columns are read first, and the pages of
 * the others only where a row passes.
 */
@SuppressWarnings("ByteBufferBackingArray") // Its buffers wrap whole arrays.
final class DirectReader implements RowReader {
  private final TaskContext task = TaskContext.get();
  private final DirectScan scan;
  private final Deque<DirectFile> files;
  private final StatsCounter stats;

  /** The name of each column that is read, with the filter's columns first. */
  private final List<String> names;

  private final ColumnValues[] columns;
  private final ColumnValues[] filterColumns;
  private final ColumnValues[] output;
  private final int[] outputColumns;

  // The output, as those columns that can be decoded many rows at a time, and the others.
  private final int[] numbers;
  private final int[] others;

  private final RecordWriter filterWriter;
  private final RecordWriter outputWriter;
  private final BasePredicate[] conditions;
  private final UnsafeRow filterRow;
  private @Nullable LinkedFiles links;
  private int group = -1;
  private long left;

  /** The number of rows that have failed the filter since the last one that passed. */
  private long failed;

  private long rows;

  /** The index in {@link #names} of the column that is being read. */
  private int reading;

  DirectReader(DirectScan scan, List<DirectFile> files, StatsCounter stats) {
    this.scan = scan;
    this.files = new ArrayDeque<>(files);
    this.stats = stats;
    names =
        Stream.concat(scan.filterColumns().stream(), scan.output().stream())
            .map(Attribute::name)
            .distinct()
            .toList();
    columns = new ColumnValues[names.size()];
    filterColumns = new ColumnValues[scan.filterColumns().size()];
    output = new ColumnValues[scan.output().size()];
    outputColumns =
        scan.output().stream().mapToInt(column -> names.indexOf(column.name())).toArray();
    IntPredicate isNumber = i -> UnsafeRow.isFixedLength(scan.output().get(i).dataType());
    numbers = IntStream.range(0, output.length).filter(isNumber).toArray();
    others = IntStream.range(0, output.length).filter(isNumber.negate()).toArray();
    filterWriter =
        new RecordWriter(scan.filterColumns().stream().map(Attribute::dataType).toList());
    outputWriter = new RecordWriter(scan.output().stream().map(Attribute::dataType).toList());
    filterRow = new UnsafeRow(filterColumns.length);
    conditions =
        scan.conditions().stream()
            .map(each -> Predicate.create(each, Scala.seq(scan.filterColumns())))
            .toArray(BasePredicate[]::new);
    Stream.of(conditions).forEach(each -> each.initialize(task.partitionId()));
    task.addTaskCompletionListener((TaskCompletionListener) ended -> endFile());
  }

  @Override
  public boolean read(BlockBuilder block, int count, long bytes, @Nullable Records records) {
    boolean byColumn = conditions.length == 0 && records == null && columns.length == output.length;
    if (left == 0 && !nextGroup(byColumn ? links : null)) {
      return false;
    }
    Tasks.checkRunning(task);
    int before = block.rows();
    if (byColumn) {
      readColumns(block, (int) Math.min(count, left), bytes);
    } else {
      readRows(block, count, bytes, records);
    }
    rows += block.rows() - before;
    return true;
  }

  @Override
  public RowReader linking(LinkedFiles into) {
    links = into;
    return this;
  }

  @Override
  public OptionalLong skipAll() {
    if (conditions.length > 0) {
      return OptionalLong.empty();
    }
    long all = 0;
    for (DirectFile file = files.poll(); file != null; file = files.poll()) {
      all += IntStream.range(0, file.parquet.groups()).mapToLong(file.parquet::rows).sum();
    }
    return OptionalLong.of(all);
  }

  /**
   * Reads column by column. The size of a row is known only once it is read, so columns other than
   * numbers are read at most a page at a time.
   */
  private void readColumns(BlockBuilder block, int count, long bytes) {
    long numberBytes = (long) numbers.length * Long.BYTES;
    int done = 0;
    try {
      while (done < count && (done == 0 || block.bytes() + done * numberBytes < bytes)) {
        int step =
            (int)
                Math.min(
                    count - done,
                    Math.max(1, (bytes - block.bytes()) / Math.max(1, numberBytes) - done));
        for (int i : others) {
          reading = i;
          step = Math.min(step, output[i].rowsInMemory());
        }
        block.added(step);
        for (int i : others) {
          reading = i;
          output[i].addNext(step, block.column(i));
        }
        done += step;
      }
      for (int i : numbers) {
        reading = i;
        output[i].addNext(done, block.column(i));
      }
    } catch (IOException | RuntimeException e) {
      throw named(e);
    }
    left -= done;
  }

  private void readRows(BlockBuilder block, int count, long bytes, @Nullable Records records) {
    int done = 0;
    while (left > 0 && done < count && (done == 0 || block.bytes() < bytes)) {
      Tasks.checkRunning(task);
      left--;
      advance(0, filterColumns.length, 0);
      if (conditions.length > 0 && !passes()) {
        failed++;
        continue;
      }
      advance(filterColumns.length, columns.length, failed);
      failed = 0;
      try {
        for (int i = 0; i < output.length; i++) {
          reading = outputColumns[i];
          output[i].addTo(block.column(i));
        }
      } catch (TensorException e) {
        throw named(e);
      }
      if (records != null) {
        int size = outputWriter.size(output);
        records.add(
            records.needsBytes() ? outputWriter.write(output) : RecordWriter.NO_BYTES, size);
      }
      block.added(1);
      done++;
    }
  }

  private void advance(int from, int to, long skip) {
    try {
      for (reading = from; reading < to; reading++) {
        if (skip > 0) {
          columns[reading].skip(skip);
        }
        columns[reading].next();
      }
    } catch (IOException | RuntimeException e) {
      throw named(e);
    }
  }

  private RuntimeException named(Exception failure) {
    return ReadErrors.inFile(
        files.element().path,
        failure instanceof TensorException refusal
            ? Failures.inColumn(names.get(reading), refusal)
            : failure);
  }

  private boolean passes() {
    int size = filterWriter.size(filterColumns);
    filterRow.pointTo(filterWriter.write(filterColumns), size);
    for (BasePredicate condition : conditions) {
      if (!condition.eval(filterRow)) {
        return false;
      }
    }
    return true;
  }

  private boolean nextGroup(@Nullable LinkedFiles into) {
    while (!files.isEmpty()) {
      DirectFile file = files.element();
      if (++group == file.parquet.groups()) {
        endFile();
      } else if (file.mayPass(scan, group)) {
        InputFileBlockHolder.set(file.part.urlEncodedPath(), file.part.start(), file.part.length());
        left = file.parquet.rows(group);
        failed = 0;
        Arrays.setAll(
            columns, i -> ReadErrors.file(file.path, () -> file.open(names.get(i), group)));
        Arrays.setAll(filterColumns, i -> columns[i]);
        Arrays.setAll(output, i -> columns[outputColumns[i]]);
        for (int i = 0; into != null && i < output.length; i++) {
          if (TensorFields.kind(scan.output().get(i).dataType()) == TensorKind.FIXED) {
            output[i].link(() -> file.parquet.linkIn(into));
          }
        }
        return true;
      }
    }
    // The task holds this reader until it ends, and may read hundreds of partitions first.
    Stream.of(columns, filterColumns, output).forEach(each -> Arrays.fill(each, null));
    return false;
  }

  private void endFile() {
    DirectFile file = files.poll();
    if (file != null) {
      stats.worked(
          StatsCounter.Stage.SCAN,
          rows,
          file.parquet.bytesRead(),
          System.nanoTime() - file.parquet.busyNanos());
      InputMetrics metrics = task.taskMetrics().inputMetrics();
      // A lone worker reads on several threads.
      synchronized (metrics) {
        metrics.incRecordsRead(rows);
        metrics.incBytesRead(file.parquet.bytesRead());
      }
      rows = 0;
      group = -1;
      file.parquet.close();
    }
  }
}
