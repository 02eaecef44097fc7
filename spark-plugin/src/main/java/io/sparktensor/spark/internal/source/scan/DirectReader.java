package io.sparktensor.spark.internal.source.scan;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.load.Meter;
import io.sparktensor.internal.load.RecordCursor;
import io.sparktensor.internal.tensor.View;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.source.Guard;
import io.sparktensor.spark.internal.source.parquet.ColumnValues;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.stream.Stream;
import org.apache.spark.TaskContext;
import org.apache.spark.executor.InputMetrics;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.BasePredicate;
import org.apache.spark.sql.catalyst.expressions.Predicate;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.util.TaskCompletionListener;

/**
 * Copies rows from their Parquet pages into a loader's records. A filter's columns are read first,
 * and the pages of the others only where a row passes.
 */
@SuppressWarnings("ByteBufferBackingArray") // Its buffers wrap whole arrays.
final class DirectCursor implements RecordCursor {
  private final TaskContext task = TaskContext.get();
  private final Deque<DirectFile> files;
  private final Meter meter;

  /** Each column once, with those that are tested first. */
  private final List<String> names;

  private final ColumnValues[] columns;
  private final ColumnValues[] tested;
  private final ColumnValues[] output;
  private final int[] outputColumns;
  private final RecordWriter testWriter;
  private final RecordWriter outputWriter;
  private final BasePredicate[] conditions;
  private final UnsafeRow testRow;
  private ByteBuffer testBytes = View.wrap(new byte[0]);
  private int group = -1;
  private long left;
  private long rows;

  DirectCursor(DirectScan scan, List<DirectFile> files, Meter meter) {
    this.files = new ArrayDeque<>(files);
    this.meter = meter;
    names =
        Stream.concat(scan.tested().stream(), scan.output().stream())
            .map(Attribute::name)
            .distinct()
            .toList();
    columns = new ColumnValues[names.size()];
    tested = new ColumnValues[scan.tested().size()];
    output = new ColumnValues[scan.output().size()];
    outputColumns =
        scan.output().stream().mapToInt(column -> names.indexOf(column.name())).toArray();
    testWriter = new RecordWriter(scan.tested().stream().map(Attribute::dataType).toList());
    outputWriter = new RecordWriter(scan.output().stream().map(Attribute::dataType).toList());
    testRow = new UnsafeRow(tested.length);
    conditions =
        scan.conditions().stream()
            .map(each -> Predicate.create(each, Scala.seq(scan.tested())))
            .toArray(BasePredicate[]::new);
    Stream.of(conditions).forEach(each -> each.initialize(task.partitionId()));
    task.addTaskCompletionListener((TaskCompletionListener) ended -> endFile());
  }

  @Override
  public int advance() {
    long passed = 0;
    while (true) {
      Tasks.checkRunning(task);
      if (left == 0) {
        passed = 0;
        if (!nextGroup()) {
          return -1;
        }
      }
      left--;
      read(0, tested.length, 0);
      if (conditions.length == 0 || passes()) {
        read(tested.length, columns.length, passed);
        rows++;
        return outputWriter.size(output);
      }
      passed++;
    }
  }

  @Override
  public void copyTo(ByteBuffer target, int at) {
    outputWriter.write(output, target, at);
  }

  private void read(int from, int to, long skip) {
    int column = from;
    try {
      for (; column < to; column++) {
        if (skip > 0) {
          columns[column].skip(skip);
        }
        columns[column].next();
      }
    } catch (IOException | RuntimeException e) {
      throw Guard.inFile(
          files.element().path,
          e instanceof TensorException refusal ? Failures.inColumn(names.get(column), refusal) : e);
    }
  }

  private boolean passes() {
    int size = testWriter.size(tested);
    testBytes = testBytes.capacity() < size ? View.wrap(new byte[size]) : testBytes;
    testWriter.write(tested, testBytes, 0);
    testRow.pointTo(testBytes.array(), size);
    for (BasePredicate condition : conditions) {
      if (!condition.eval(testRow)) {
        return false;
      }
    }
    return true;
  }

  private boolean nextGroup() {
    while (!files.isEmpty() && ++group == files.element().parquet.groups()) {
      endFile();
    }
    DirectFile file = files.peek();
    if (file == null) {
      // The task holds this cursor until it ends, and may read hundreds of partitions first.
      Stream.of(columns, tested, output).forEach(each -> Arrays.fill(each, null));
      return false;
    }
    left = file.parquet.rows(group);
    Arrays.setAll(columns, i -> Guard.file(file.path, () -> file.open(names.get(i), group)));
    Arrays.setAll(tested, i -> columns[i]);
    Arrays.setAll(output, i -> columns[outputColumns[i]]);
    return true;
  }

  private void endFile() {
    DirectFile file = files.poll();
    if (file != null) {
      meter.worked(
          Meter.Step.SCAN,
          rows,
          file.parquet.bytesRead(),
          System.nanoTime() - file.parquet.busyNanos());
      InputMetrics metrics = task.taskMetrics().inputMetrics();
      metrics.incRecordsRead(rows);
      metrics.incBytesRead(file.parquet.bytesRead());
      rows = 0;
      group = -1;
      file.parquet.close();
    }
  }
}
