package io.sparktensor.internal.load;

import io.sparktensor.TensorException;
import io.sparktensor.internal.block.ElementBudget;
import io.sparktensor.internal.block.MetadataColumn;
import io.sparktensor.internal.block.Permutation;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.block.SeededHash;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.column.Batcher;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.RowSelection;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * One worker's rows of a DataFrame: a sealed spool, which it owns, and the number of steps that all
 * workers have agreed on.
 */
public final class SpoolShard extends WorkerShard {
  /** How many rows are looked up at once. */
  private static final int PIECE = 1024;

  private final Spool spool;

  private final int rank;
  private final Summary own;
  private final long steps;
  private final String fingerprint;
  private final Map<String, String> signature;

  /**
   * What each worker sends to all others.
   *
   * @param batches the number of batches that its rows make before steps are evened out
   */
  record Summary(long rows, long batches, long fingerprint) {
    static Summary of(Spool spool, LoadOptions options) {
      return new Summary(
          spool.rows(),
          countBatches(spool, options),
          options.resumesVersion1() ? version1Fingerprint(spool) : spool.fingerprint());
    }

    static Summary parse(String text) {
      long[] parts = Arrays.stream(text.split(",", -1)).mapToLong(Long::parseLong).toArray();
      return new Summary(parts[0], parts[1], parts[2]);
    }

    @Override
    public String toString() {
      return rows + "," + batches + "," + fingerprint;
    }
  }

  /**
   * Agrees on the number of steps, and refuses a state that does not fit. Every worker gets the
   * same result.
   *
   * @param allGather sends a text to all workers, and returns each one's by rank
   */
  public SpoolShard(
      Spool spool,
      LoadOptions options,
      int rank,
      Function<String, List<String>> allGather,
      StatsCounter counter) {
    super(options, spool.schema().columns(), counter);
    this.spool = spool;
    this.rank = rank;
    this.own = Summary.of(spool, options);
    List<Summary> all = allGather.apply(own.toString()).stream().map(Summary::parse).toList();
    this.steps = EvenSteps.agree(all, options);
    long hash =
        all.stream()
            .mapToLong(Summary::fingerprint)
            .reduce(spool.schema().codec().fingerprint(), SeededHash::of);
    this.fingerprint =
        all.stream().mapToLong(Summary::rows).sum() + " rows, " + Long.toHexString(hash);
    this.signature = options.signature(all.size(), "spool");
    if (options.resume != null) {
      check(options.resume);
    }
  }

  /** Refuses a state that these rows and options cannot go on from. */
  public void check(ResumeState state) {
    state.checkOptions(signature, false);
    if (state.version() != options.stateVersion()) {
      throw new TensorException(
          "This state has version %d, and this spool was made for version %d. Give the state as the option resume, which comes before the spool."
              .formatted(state.version(), options.stateVersion()));
    }
    state.checkData(fingerprint, state.step() <= steps);
  }

  /** Returns the shards of workers that are all in this JVM. */
  public static List<SpoolShard> together(
      List<Spool> spools, LoadOptions options, Function<Spool, StatsCounter> counters) {
    List<String> all = spools.stream().map(spool -> Summary.of(spool, options).toString()).toList();
    List<SpoolShard> shards = new ArrayList<>();
    for (Spool spool : spools) {
      shards.add(new SpoolShard(spool, options, shards.size(), own -> all, counters.apply(spool)));
    }
    return shards;
  }

  @Override
  public int firstEpoch() {
    ResumeState start = start();
    return start.step() > 0 && start.step() == steps ? start.epoch() + 1 : start.epoch();
  }

  @Override
  public long rows() {
    return own.rows();
  }

  @Override
  public long steps() {
    return steps;
  }

  @Override
  public void close() {
    spool.close();
  }

  @Override
  public ResumeState start() {
    return options.resume == null
        ? new ResumeState(options.stateVersion(), 0, 0, 0, fingerprint, signature)
        : options.resume;
  }

  @Override
  public BatchSampler epoch(int epoch, StatsCounter epochCounter) {
    long seed = SeededHash.of(options.seed, SeededHash.SHUFFLE, epoch, rank);
    return new Epoch(epoch, options, signature, () -> fingerprint)
        .over(
            new SpoolReader(
                options.shuffle == LoadOptions.Shuffle.FULL
                    ? new Permutation(spool.rows(), seed)
                    : null),
            null,
            seed,
            dropped -> {},
            batches -> new EvenSteps(batches, own, steps, options, epochCounter::dropped));
  }

  /** Returns the number of batches that this worker's rows make before steps are evened out. */
  public long ownBatches() {
    return own.batches();
  }

  public Spool spool() {
    return spool;
  }

  public int rank() {
    return rank;
  }

  /** Gives the rows batch by batch or, if they are reordered next, in pieces. */
  private final class SpoolReader implements PullIterator<RowSelection> {
    private final @Nullable Permutation permutation;
    private final long[] positions = new long[PIECE];
    private long next;

    SpoolReader(@Nullable Permutation permutation) {
      this.permutation = permutation;
    }

    @Override
    public @Nullable RowSelection next() {
      int size =
          (int) Math.min(options.reorders() ? PIECE : options.maxRows(), spool.rows() - next);
      if (size > 0 && (next == 0 || next + size == spool.rows())) {
        spool.verify();
      }
      RowSelection rows = new RowSelection(next, size);
      while (rows.size() < size) {
        int count = Math.min(PIECE, size - rows.size());
        for (int i = 0; i < count; i++) {
          positions[i] = next++;
        }
        if (permutation != null) {
          permutation.apply(positions, count);
        }
        spool.select(positions, count, rows);
        if (!options.reorders() && rows.bytes() > options.maxBatchBytes) {
          throw Batcher.tooLarge(options.maxRows(), rows.size(), options.maxBatchBytes);
        }
      }
      return size == 0 ? null : rows;
    }
  }

  private static long version1Fingerprint(Spool spool) {
    long hash = spool.rows();
    for (long row = 0; row < spool.rows(); row++) {
      hash =
          SeededHash.of(
              hash + spool.metadataAt(MetadataColumn.ID, row),
              spool.metadataAt(MetadataColumn.HASH, row));
    }
    return hash;
  }

  private static long countBatches(Spool spool, LoadOptions options) {
    ElementBudget budget = options.budget;
    if (budget == null) {
      return batches(spool.rows(), options.maxRows(), options.dropLast);
    }
    Map<Integer, Long> buckets = new HashMap<>();
    for (long row = 0; row < spool.rows(); row++) {
      buckets.merge(
          budget.bucketOf((int) spool.metadataAt(MetadataColumn.ELEMENTS, row)), 1L, Long::sum);
    }
    return buckets.entrySet().stream()
        .mapToLong(
            bucket ->
                batches(
                    bucket.getValue(),
                    budget.rowsPerBatch(bucket.getKey(), options.maxRows()),
                    options.dropLast))
        .sum();
  }

  private static long batches(long rows, int size, boolean dropLast) {
    return (rows + (dropLast ? 0 : size - 1)) / size;
  }
}
