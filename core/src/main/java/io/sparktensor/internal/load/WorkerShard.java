package io.sparktensor.internal.load;

import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.column.ColumnType;
import java.util.List;

/** The rows that one worker takes in every epoch: from its spool, or its share of opened data. */
public interface WorkerShard {
  BatchSampler epoch(int epoch, StatsCounter meter);

  /** Returns the state before any batch is taken. */
  ResumeState start();

  /** Returns 0 or, when resuming, the first epoch that has batches left. */
  int firstEpoch();

  long rows();

  long steps();

  List<ColumnType> columns();
}
