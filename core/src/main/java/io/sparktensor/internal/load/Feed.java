package io.sparktensor.internal.load;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.Selection;
import io.sparktensor.internal.column.Source;
import io.sparktensor.internal.dataset.Block;
import io.sparktensor.internal.dataset.Mix;
import io.sparktensor.internal.dataset.State;
import io.sparktensor.internal.snapshot.Shareable;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import org.jspecify.annotations.Nullable;

/** The rows of one pass over the data, batch by batch. */
public interface Feed extends Source<Feed.Batched>, AutoCloseable {
  /** One batch's rows, and the state of a consumer that has taken it. */
  record Batched(Selection rows, State state, Shareable.@Nullable Drawn drawn) {
    public Batched(Selection rows, State state) {
      this(rows, state, null);
    }

    /** Returns some of the rows, in their order, valid as long as these are. */
    Batched take(int[] kept) {
      Shareable.Drawn all = drawn;
      return new Batched(
          rows.take(kept),
          state,
          all == null
              ? null
              : new Shareable.Drawn(
                  Arrays.stream(kept).mapToLong(all::number).toArray(),
                  all.sources(),
                  all.label()));
    }

    /** Returns a row's random numbers, for the transform with this seed. */
    SplittableRandom random(long seed, int row) {
      return new SplittableRandom(Mix.of(seed, Mix.TRANSFORM, state.epoch(), id(row)));
    }

    /** Returns what tells a row from the others, for its transform's seed. */
    private long id(int row) {
      return drawn == null ? ((Block) rows.chunk(row)).id(rows.row(row)) : drawn.number(row);
    }
  }

  /** Returns the state of a consumer that has taken no batch of this pass. */
  State start();

  /** Frees what the feed holds outside its workspace. No thread is reading it any more. */
  @Override
  default void close() {}

  /** Returns this feed, which closes {@code resource} after itself. */
  default Feed closing(AutoCloseable resource) {
    Feed feed = this;
    return new Feed() {
      @Override
      public @Nullable Batched next() {
        return feed.next();
      }

      @Override
      public State start() {
        return feed.start();
      }

      @Override
      public void close() {
        Failures.closeAll(List.of(feed, resource));
      }
    };
  }
}
