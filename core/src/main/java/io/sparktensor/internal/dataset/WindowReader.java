package io.sparktensor.internal.dataset;

import static java.util.Objects.requireNonNull;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.Offsets;
import io.sparktensor.internal.block.Permutation;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.order.EpochOrder;
import io.sparktensor.internal.order.StepSchedule;
import io.sparktensor.internal.order.WeightedSampler;
import io.sparktensor.internal.order.WindowLayout;
import io.sparktensor.internal.table.RowLookup;
import io.sparktensor.internal.table.RowSet;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * Finds the rows at the positions of an {@link EpochOrder}. It keeps the blocks of each lane's
 * present window mapped, and fetches those of the next. One thread uses it.
 */
final class WindowReader implements ShardableDataset.Reader {
  private final OpenedDataset dataset;
  private final EpochOrder order;
  private final @Nullable RowWeights weights;
  private final @Nullable WeightedSampler sampler;
  private final BlockFetcher fetcher;

  /** The open windows. This reader retains each, and so does every batch with its rows. */
  private final Map<Key, Window> current = new HashMap<>();

  /** By slot, the rows that were drawn from the blocks of the current windows. */
  private final Map<Integer, int[]> drawn = new HashMap<>();

  private int next;

  /**
   * Whether all passes share one mapping of each block, since a pool may hold thousands of them.
   */
  private boolean sharesBlocks;

  private record Key(int lane, int number) {}

  /** With {@code weights}, the order is that of the sampler's shares, and not of the blocks. */
  WindowReader(
      OpenedDataset dataset,
      @Nullable RowWeights weights,
      EpochOrder.Settings settings,
      int pass,
      BlockFetcher fetcher) {
    this.dataset = dataset;
    this.weights = weights;
    this.sampler = weights == null ? null : weights.sampler(dataset.rows(), settings, pass);
    this.order =
        new EpochOrder(
            sampler == null ? dataset.blocks() : sampler.extents(dataset.blocks()), settings, pass);
    this.fetcher = fetcher;
  }

  @Override
  public void select(
      StepSchedule.Run run, boolean ahead, RowSelection into, Consumer<Runnable> releases) {
    for (long from = run.from(); from < run.to(); ) {
      int number = order.windowAt(from);
      Window window = current.computeIfAbsent(new Key(run.lane(), number), Window::new);
      long end = order.edge(number + 1);
      if (ahead) {
        window.fetchFrom(from);
        if (end < run.laneEnd()) {
          current.computeIfAbsent(new Key(run.lane(), number + 1), Window::new).fetchFrom(end);
        }
      }
      Window over = current.remove(new Key(run.lane(), number - 1));
      if (over != null) {
        over.release();
        drawn.keySet().removeIf(slot -> current.values().stream().noneMatch(w -> w.has(slot)));
      }
      window.holders.incrementAndGet();
      releases.accept(window::release);
      window.select(LongStream.range(from, Math.min(end, run.to())).toArray(), into);
      from = end;
    }
  }

  /**
   * Returns the windows of some positions of an order with one lane, each retained for the caller.
   * It gives up its own references to those before them.
   */
  List<Window> enter(long from, long to) {
    int first = order.windowAt(from);
    int last = order.windowAt(to - 1);
    for (Key key : List.copyOf(current.keySet())) {
      if (key.number() < first || key.number() > last + 1) {
        requireNonNull(current.remove(key)).release();
      }
    }
    drawn.keySet().removeIf(slot -> current.values().stream().noneMatch(w -> w.has(slot)));
    // A third window could take the cache's room from the two that are being read.
    next = first == last ? last + 1 : order.windows();
    sharesBlocks = order.windows() == 1;
    List<Window> entered = new ArrayList<>();
    for (int number = first; number <= last; number++) {
      Window window = current.computeIfAbsent(new Key(0, number), Window::new);
      window.holders.incrementAndGet();
      entered.add(window);
    }
    return entered;
  }

  /** Fetches the window after the one that {@link #enter} gave last. */
  void fetchNext() {
    if (next < order.windows()) {
      current.computeIfAbsent(new Key(0, next), Window::new).fetchFrom(order.edge(next));
    }
  }

  /** Returns the rows of a block that a share of the sampler's falls on. */
  private int[] draw(int share, Block block) {
    int[] kept = dataset.kept(requireNonNull(sampler).block(share)).rows();
    int[] positions = sampler.rows(share, requireNonNull(weights).ends(block, kept));
    return Arrays.stream(positions).map(position -> kept[position]).toArray();
  }

  /** Gives up this reader's references, so that each window is unmapped with its last batch. */
  void leave() {
    current.values().forEach(Window::release);
    current.clear();
  }

  @Override
  public void close() {
    fetcher.close();
  }

  final class Window {
    final AtomicInteger holders = new AtomicInteger(1);
    final long edge;
    private final @Nullable Permutation permutation;

    /** The slots of its blocks, in order. */
    private final int[] slots;

    /** The position of each stripe's first row, counted from the edge, and then the end. */
    private final long[] starts;

    /** For each stripe, its block's place in {@code slots}, and its first position there. */
    private final int[] owners;

    private final long[] firsts;

    /** The stripe in which each short range of positions starts, which saves a search. */
    private final int[] guide;

    private final int guideShift;
    private final Map<Integer, CompletableFuture<BlockStore.Mapped>> fetches = new HashMap<>();
    private final @Nullable Block[] blocks;
    private final int @Nullable [][] drawnRows;

    /**
     * For each stripe of a block that keeps only some rows, those. Null if there is no such one.
     */
    private final @Nullable RowLookup @Nullable [] lookups;

    private boolean fetching;

    private Window(Key key) {
      edge = order.edge(key.number());
      permutation = order.isShuffled() ? order.permutation(key.number()) : null;
      List<WindowLayout.Stripe> stripes = order.stripes(key.number());
      slots = stripes.stream().mapToInt(WindowLayout.Stripe::slot).distinct().toArray();
      starts = Offsets.of(stripes.stream().mapToLong(WindowLayout.Stripe::length).toArray());
      owners = stripes.stream().mapToInt(each -> Arrays.binarySearch(slots, each.slot())).toArray();
      firsts = stripes.stream().mapToLong(WindowLayout.Stripe::first).toArray();
      long rows = starts[owners.length];
      guideShift = Long.SIZE - Long.numberOfLeadingZeros(rows / (16L * owners.length));
      guide = new int[(int) (rows >> guideShift) + 1];
      Arrays.setAll(guide, i -> Offsets.floor(starts, owners.length, (long) i << guideShift));
      blocks = new Block[slots.length];
      drawnRows = sampler == null ? null : new int[slots.length][];
      lookups = sampler == null ? lookups(stripes) : null;
    }

    /** They cover only the stripes, so that memory follows the window and not its span. */
    private @Nullable RowLookup @Nullable [] lookups(List<WindowLayout.Stripe> stripes) {
      @Nullable RowLookup[] found = new RowLookup[stripes.size()];
      for (int i = 0; i < found.length; i++) {
        WindowLayout.Stripe stripe = stripes.get(i);
        RowSet kept = dataset.kept(order.block(stripe.slot())).kept;
        found[i] = kept == null ? null : kept.lookup((int) stripe.first(), (int) stripe.length());
      }
      return Arrays.stream(found).allMatch(Objects::isNull) ? null : found;
    }

    long end() {
      return edge + starts[owners.length];
    }

    boolean has(int slot) {
      return Arrays.binarySearch(slots, slot) >= 0;
    }

    void fetchFrom(long position) {
      if (!fetching) {
        fetching = true;
        int first = permutation == null ? owners[stripeAt(position - edge)] : 0;
        IntStream.range(first, slots.length).forEach(this::request);
      }
    }

    private int stripeAt(long offset) {
      int stripe = guide[(int) (offset >> guideShift)];
      while (starts[stripe + 1] <= offset) {
        stripe++;
      }
      return stripe;
    }

    private void request(int index) {
      int block = order.block(slots[index]);
      int number = sampler == null ? block : sampler.block(block);
      fetches.computeIfAbsent(
          index,
          unused -> sharesBlocks ? fetcher.shared(dataset, number) : fetcher.map(dataset, number));
    }

    /** Adds the rows at some positions, and overwrites those. */
    void select(long[] rows, RowSelection into) {
      int count = rows.length;
      Arrays.setAll(rows, i -> rows[i] - edge);
      if (permutation != null) {
        permutation.apply(rows, count);
      }
      int[] indices = new int[count];
      long previous = 0;
      for (int i = 0; i < count; i++) {
        int stripe = stripeAt(rows[i]);
        long offset = rows[i] - starts[stripe];
        RowLookup lookup = lookups == null ? null : lookups[stripe];
        boolean follows = i > 0 && offset > 0 && rows[i] == previous + 1;
        previous = rows[i];
        if (lookup == null) {
          rows[i] = firsts[stripe] + offset;
        } else {
          rows[i] = follows ? lookup.after((int) rows[i - 1]) : lookup.row((int) offset);
        }
        indices[i] = owners[stripe];
        if (blocks[indices[i]] == null) {
          request(indices[i]);
        }
      }
      for (int i = 0; i < count; i++) {
        Block block = block(indices[i]);
        int row = drawnRows == null ? (int) rows[i] : drawnRows[indices[i]][(int) rows[i]];
        into.add(block, row, block.bytes(row));
      }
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
        if (drawnRows != null) {
          Block contents = block;
          drawnRows[index] =
              drawn.computeIfAbsent(slots[index], slot -> draw(order.block(slot), contents));
        }
      }
      return block;
    }

    void release() {
      if (holders.decrementAndGet() == 0 && !sharesBlocks) {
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
