package io.sparktensor.internal.load;

import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.column.ColumnType;
import java.util.List;

/** The rows that one worker takes in every epoch: its spool, or its share of a dataset. */
public abstract class WorkerShard implements AutoCloseable {
  public final LoadOptions options;
  private final List<ColumnType> columns;

  /** Counts the work of all epochs. */
  public final StatsCounter counter;

  WorkerShard(LoadOptions options, List<ColumnType> columns, StatsCounter counter) {
    this.options = options;
    this.columns = columns;
    this.counter = counter;
  }

  /** Returns the columns of an epoch, whose types may have been others before an append. */
  public List<ColumnType> columns(int epoch) {
    return columns;
  }

  public abstract BatchSampler epoch(int epoch, StatsCounter epochCounter);

  /** Returns the state before any batch is taken. */
  public abstract ResumeState start();

  /** Returns 0 or, when resuming, the first epoch that has batches left. */
  public abstract int firstEpoch();

  public abstract long rows();

  public abstract long steps();

  /** Deletes what it keeps on disk. No epoch may be running. */
  @Override
  public void close() {}
}
