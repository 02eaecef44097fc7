package io.sparktensor.internal.snapshot;

import static java.util.Objects.requireNonNull;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.Selection;
import io.sparktensor.internal.dataset.Block;
import io.sparktensor.internal.dataset.Permutation;
import io.sparktensor.internal.dataset.Ranges;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** The windows that one pass is reading, and those that it fetches ahead. One thread uses it. */
final class Windows implements Shareable.Reader {
  private final Opened data;
  private final EpochOrder order;
  private final @Nullable Draws draws;
  private final Fetcher fetcher;

  /** By number. The pass holds each of these once, and so does every batch that has its rows. */
  private final Map<Integer, Window> current = new HashMap<>();

  /** With {@code draws}, the order is of their blocks and points. */
  Windows(Opened data, EpochOrder order, @Nullable Draws draws, Fetcher fetcher) {
    this.data = data;
    this.order = order;
    this.draws = draws;
    this.fetcher = fetcher;
  }

  @Override
  public void select(Schedule.Run run, boolean ahead, Selection into, Consumer<Runnable> releases) {
    for (long from = run.from(); from < run.to(); ) {
      int number = order.windowAt(from);
      Window window = current.computeIfAbsent(number, Window::new);
      long end = order.edge(number + 1);
      if (ahead) {
        window.fetchFrom(from);
        if (end < run.laneEnd()) {
          current.computeIfAbsent(number + 1, Window::new).fetchFrom(end);
        }
      }
      // The one before is over, unless it ends another lane.
      if (order.edge(number) > run.laneStart() && current.containsKey(number - 1)) {
        requireNonNull(current.remove(number - 1)).release();
      }
      window.holders.incrementAndGet();
      releases.accept(window::release);
      window.select(from, (int) (Math.min(end, run.to()) - from), into);
      from = end;
    }
  }

  /** Lets each window go with the last batch that has its rows. */
  void leave() {
    current.values().forEach(Window::release);
    current.clear();
  }

  @Override
  public void close() {
    fetcher.close();
  }

  private final class Window {
    final AtomicInteger holders = new AtomicInteger(1);
    private final long edge;
    private final int firstSlot;
    private final @Nullable Permutation permutation;

    /** The position of each block's first row, counted from the edge. */
    private final long[] starts;

    private final Map<Integer, CompletableFuture<Opened.Mapped>> fetches = new HashMap<>();
    private final @Nullable Block[] blocks;
    private final Map<Integer, int[]> drawn = new HashMap<>();
    private boolean fetching;

    Window(int number) {
      edge = order.edge(number);
      firstSlot = order.slotAt(edge);
      permutation = order.isShuffled() ? order.permutation(number) : null;
      starts = new long[order.slotAt(order.edge(number + 1) - 1) + 1 - firstSlot];
      Arrays.setAll(starts, i -> order.start(firstSlot + i) - edge);
      blocks = new Block[starts.length];
    }

    void fetchFrom(long position) {
      if (!fetching) {
        fetching = true;
        int first = permutation == null ? order.slotAt(position) - firstSlot : 0;
        IntStream.range(first, starts.length).forEach(this::request);
      }
    }

    private void request(int index) {
      int block = order.block(firstSlot + index);
      fetches.computeIfAbsent(
          index, unused -> fetcher.map(data, draws == null ? block : draws.block(block)));
    }

    void select(long from, int count, Selection into) {
      long[] rows = new long[count];
      Arrays.setAll(rows, i -> from - edge + i);
      if (permutation != null) {
        permutation.apply(rows, count);
      }
      int[] indices = new int[count];
      for (int i = 0; i < count; i++) {
        indices[i] = Ranges.floor(starts, starts.length, rows[i]);
        if (blocks[indices[i]] == null) {
          request(indices[i]);
        }
      }
      for (int i = 0; i < count; i++) {
        Block block = block(indices[i]);
        int row = (int) (rows[i] - starts[indices[i]]);
        row = draws == null ? row : drawn(draws, indices[i])[row];
        into.add(block, row, block.bytes(row));
      }
    }

    private int[] drawn(Draws by, int index) {
      return drawn.computeIfAbsent(index, i -> by.rows(order.block(firstSlot + i), block(i)));
    }

    private Block block(int index) {
      Block block = blocks[index];
      if (block == null) {
        try {
          block = requireNonNull(fetches.get(index)).get().block();
        } catch (InterruptedException | ExecutionException e) {
          throw Failures.rethrow(e);
        }
        blocks[index] = block;
      }
      return block;
    }

    void release() {
      if (holders.decrementAndGet() == 0) {
        fetches
            .values()
            .forEach(
                fetch -> {
                  var unused = fetch.thenAccept(fetcher::unmap);
                });
      }
    }
  }
}
