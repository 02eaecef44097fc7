package io.sparktensor.internal.load;

import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.column.Batcher;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.dataset.PoolReader;
import io.sparktensor.internal.dataset.ShardableDataset;
import io.sparktensor.internal.order.BudgetSchedule;
import io.sparktensor.internal.order.StepSchedule;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Gives one worker's batches of a dataset's epoch under an element budget. */
final class BudgetSampler implements BatchSampler {
  private final BudgetSchedule schedule;
  private final PoolReader reader;
  private final Rest rest;
  private final WorkerRank worker;
  private final long maxBytes;
  private final StatsCounter counter;
  private long step;
  private long consumed;

  /** What is left of an epoch of {@code rows}, once all workers have {@code consumed} some. */
  record Rest(ResumeState start, long consumed, long rows) {}

  BudgetSampler(
      BudgetSchedule schedule,
      PoolReader reader,
      Rest rest,
      WorkerRank worker,
      long maxBytes,
      StatsCounter counter) {
    this.schedule = schedule;
    this.reader = reader;
    this.rest = rest;
    this.worker = worker;
    this.maxBytes = maxBytes;
    this.counter = counter;
    this.consumed = rest.consumed;
  }

  @Override
  public ResumeState start() {
    return rest.start;
  }

  @Override
  public @Nullable PlannedBatch next() {
    if (step == schedule.count()) {
      long left = rest.rows - consumed;
      counter.dropped(
          StepSchedule.cut(left, worker.workers(), worker.rank() + 1)
              - StepSchedule.cut(left, worker.workers(), worker.rank()));
      consumed = rest.rows;
      return null;
    }
    BudgetSchedule.Step own = schedule.step(step++, worker.rank());
    List<Runnable> releases = new ArrayList<>();
    RowSelection rows = new RowSelection(consumed, own.part().size());
    ShardableDataset.MixedRows mixed =
        reader.select(own.part(), own.isWhole(), rows, releases::add);
    if (rows.bytes() > maxBytes) {
      throw Batcher.tooLarge(rows.size(), rows.size(), maxBytes);
    }
    if (own.isFiller()) {
      rows = rows.filled(0, rows.size(), maxBytes);
    }
    releases.forEach(rows::onClose);
    consumed = own.consumed();
    return new PlannedBatch(
        rows, rest.start.after(step, step == schedule.count() ? rest.rows : consumed), mixed);
  }

  @Override
  public void close() {
    reader.close();
  }
}
