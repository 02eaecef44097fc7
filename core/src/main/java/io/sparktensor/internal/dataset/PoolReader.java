package io.sparktensor.internal.dataset;

import io.sparktensor.internal.block.Offsets;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.dataset.WindowReader.Window;
import io.sparktensor.internal.order.BudgetSchedule;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Finds the rows of batches in {@link BucketPools}. It holds each lane's pool. One thread uses it.
 */
public final class PoolReader implements AutoCloseable {
  private final BucketPools pools;
  private final BlockFetcher fetcher = new BlockFetcher();
  private final Map<Integer, Lane> lanes = new HashMap<>();

  /** The part of a run that lies in one window. {@code first} is as in the run. */
  private record Piece(Window window, int source, long from, long length, long first) {}

  private record PassReader(int pass, WindowReader windows) {}

  public PoolReader(BucketPools pools) {
    this.pools = pools;
  }

  /**
   * Adds a batch's rows to {@code into}. They stay valid until the callbacks that it gives to
   * {@code releases} have run.
   *
   * @param ahead whether to fetch ahead, since more of the lane will be read
   * @return null unless the rows are a recipe's
   */
  public ShardableDataset.@Nullable MixedRows select(
      BudgetSchedule.Part part, boolean ahead, RowSelection into, Consumer<Runnable> releases) {
    Lane lane = lanes.computeIfAbsent(part.lane(), unused -> new Lane());
    if (lane.pool != part.pool()) {
      lane.enter(part.pool());
    }
    if (ahead && !lane.isFetching) {
      lane.isFetching = true;
      lane.pieces.forEach(piece -> piece.window.fetchFrom(piece.from));
      lane.readers.values().forEach(reader -> reader.windows.fetchNext());
    }
    long[] numbers = lane.select(part, into, releases);
    Mixture mixture = pools.mixture;
    return mixture == null
        ? null
        : new ShardableDataset.MixedRows(numbers, pools.sources.size(), mixture.sourceColumn());
  }

  /** Unmaps all blocks. Nothing may be reading their rows. */
  @Override
  public void close() {
    fetcher.close();
  }

  private final class Lane {
    /** By source, the reader of its latest pass. */
    final Map<Integer, PassReader> readers = new HashMap<>();

    int pool = -1;
    boolean isFetching;
    List<Piece> pieces = List.of();

    /** The first place of each piece. */
    private long[] starts = {};

    private int[] byBucket = {};

    void enter(int next) {
      List<Piece> entered = new ArrayList<>();
      for (BucketPools.Run run : pools.runs(next)) {
        for (Window window : readerOf(run).enter(run.from(), run.to())) {
          long from = Math.max(run.from(), window.edge);
          long length = Math.min(run.to(), window.end()) - from;
          entered.add(
              new Piece(window, run.source(), from, length, run.first() + from - run.from()));
        }
      }
      pieces.forEach(piece -> piece.window.release());
      pieces = entered;
      starts = Offsets.of(entered.stream().mapToLong(Piece::length).toArray());
      byBucket = pools.byBucket(next);
      pool = next;
      isFetching = false;
    }

    private WindowReader readerOf(BucketPools.Run run) {
      PassReader reader = readers.get(run.source());
      if (reader == null || reader.pass != run.pass()) {
        if (reader != null) {
          reader.windows.leave();
        }
        Mixture.Source source = pools.sources.get(run.source()).source;
        WindowReader windows =
            new WindowReader(
                source.dataset(),
                source.weights(),
                pools.settingsOf(run.source()),
                run.pass(),
                fetcher);
        reader = new PassReader(run.pass(), windows);
        readers.put(run.source(), reader);
      }
      return reader.windows;
    }

    /** Returns the rows' numbers, as {@link ShardableDataset.MixedRows} has them. */
    long[] select(BudgetSchedule.Part part, RowSelection into, Consumer<Runnable> releases) {
      long[] numbers = new long[part.size()];
      for (int done = 0; done < numbers.length; ) {
        int first = part.from() + done;
        int index = Offsets.floor(starts, pieces.size(), byBucket[first]);
        Piece piece = pieces.get(index);
        long start = starts[index];
        int end = first + 1;
        while (end < part.to() && byBucket[end] >= start && byBucket[end] < starts[index + 1]) {
          end++;
        }
        long[] positions = new long[end - first];
        for (int i = 0; i < positions.length; i++) {
          long offset = byBucket[first + i] - start;
          positions[i] = piece.from + offset;
          numbers[done++] = (piece.first + offset) * pools.sources.size() + piece.source;
        }
        piece.window.holders.incrementAndGet();
        releases.accept(piece.window::release);
        piece.window.select(positions, into);
      }
      return numbers;
    }
  }
}
