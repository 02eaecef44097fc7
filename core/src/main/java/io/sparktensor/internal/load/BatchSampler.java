package io.sparktensor.internal.load;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.block.SeededHash;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.dataset.ShardableDataset;
import java.util.Arrays;
import java.util.SplittableRandom;
import org.jspecify.annotations.Nullable;

/** Chooses the rows of each batch of one epoch. It copies none. */
public interface BatchSampler extends PullIterator<BatchSampler.PlannedBatch>, AutoCloseable {
  /**
   * One batch's rows, and the resume state after it.
   *
   * @param mixedRows null unless the rows are a recipe's
   */
  record PlannedBatch(
      RowSelection rows, ResumeState state, ShardableDataset.@Nullable MixedRows mixedRows) {
    public PlannedBatch(RowSelection rows, ResumeState state) {
      this(rows, state, null);
    }

    /** Returns some of the rows, in their order, valid as long as these are. */
    PlannedBatch take(int[] kept) {
      ShardableDataset.MixedRows all = mixedRows;
      return new PlannedBatch(
          rows.take(kept),
          state,
          all == null
              ? null
              : new ShardableDataset.MixedRows(
                  Arrays.stream(kept).mapToLong(all::number).toArray(),
                  all.sources(),
                  all.sourceColumn()));
    }

    /** Returns a row's random numbers, for the transform with this seed. */
    SplittableRandom random(long seed, int row) {
      return new SplittableRandom(
          SeededHash.of(seed, SeededHash.TRANSFORM, state.epoch(), id(row)));
    }

    /** Returns a row's id, which seeds its transforms. */
    private long id(int row) {
      return mixedRows == null
          ? ((Block) rows.chunk(row)).id(rows.row(row))
          : mixedRows.number(row);
    }
  }

  /** Returns the resume state before the first batch. */
  ResumeState start();

  /** Frees what it holds outside the task's resources. No thread may be reading it any more. */
  @Override
  default void close() {}
}
