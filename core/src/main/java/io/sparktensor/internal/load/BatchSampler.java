package io.sparktensor.internal.load;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.block.SeededHash;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.dataset.ShardableDataset;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import org.jspecify.annotations.Nullable;

/** The rows of one pass over the data, batch by batch. */
public interface BatchSampler extends PullIterator<BatchSampler.Batched>, AutoCloseable {
  /** One batch's rows, and the state of a consumer that has taken it. */
  record Batched(RowSelection rows, ResumeState state, ShardableDataset.@Nullable Drawn drawn) {
    public Batched(RowSelection rows, ResumeState state) {
      this(rows, state, null);
    }

    /** Returns some of the rows, in their order, valid as long as these are. */
    Batched take(int[] kept) {
      ShardableDataset.Drawn all = drawn;
      return new Batched(
          rows.take(kept),
          state,
          all == null
              ? null
              : new ShardableDataset.Drawn(
                  Arrays.stream(kept).mapToLong(all::number).toArray(),
                  all.sources(),
                  all.label()));
    }

    /** Returns a row's random numbers, for the transform with this seed. */
    SplittableRandom random(long seed, int row) {
      return new SplittableRandom(
          SeededHash.of(seed, SeededHash.TRANSFORM, state.epoch(), id(row)));
    }

    /** Returns what tells a row from the others, for its transform's seed. */
    private long id(int row) {
      return drawn == null ? ((Block) rows.chunk(row)).id(rows.row(row)) : drawn.number(row);
    }
  }

  /** Returns the state of a consumer that has taken no batch of this pass. */
  ResumeState start();

  /** Frees what the feed holds outside its workspace. No thread is reading it any more. */
  @Override
  default void close() {}

  /** Returns this feed, which closes {@code resource} after itself. */
  default BatchSampler closing(AutoCloseable resource) {
    BatchSampler feed = this;
    return new BatchSampler() {
      @Override
      public @Nullable Batched next() {
        return feed.next();
      }

      @Override
      public ResumeState start() {
        return feed.start();
      }

      @Override
      public void close() {
        Failures.closeAll(List.of(feed, resource));
      }
    };
  }
}
