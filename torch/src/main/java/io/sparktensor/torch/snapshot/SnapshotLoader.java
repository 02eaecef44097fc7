package io.sparktensor.torch.snapshot;

import io.sparktensor.Internals;
import io.sparktensor.Recipe;
import io.sparktensor.Snapshot;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.TaskEnvironment;
import io.sparktensor.internal.dataset.ShardableDataset;
import io.sparktensor.internal.load.DatasetShard;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.internal.load.WorkerRank;
import io.sparktensor.torch.AbstractLoader;
import io.sparktensor.torch.LoaderInternals;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.internal.DeviceChoice;
import io.sparktensor.torch.internal.Placement;
import io.sparktensor.torch.internal.load.DeviceData;
import org.jspecify.annotations.Nullable;

/**
 * Collates a snapshot, a table or a recipe into batches of DJL arrays, with no Spark. Most of its
 * options are those of {@link AbstractLoader}.
 *
 * <p>Every worker opens the same dataset with the same options, and none talks to another.
 */
public final class SnapshotLoader extends AbstractLoader<SnapshotLoader> {
  private final ShardableDataset dataset;

  // Set only on a fresh copy.
  private @Nullable WorkerRank rank;
  private long maxMemory = 8L << 30;

  private SnapshotLoader(ShardableDataset dataset) {
    this.dataset = dataset;
  }

  /** Returns a loader that gives each row of {@code snapshot} once in each epoch. */
  public static SnapshotLoader of(Snapshot snapshot) {
    return new SnapshotLoader(Internals.dataset(snapshot));
  }

  /** Returns a loader of the rows that {@code recipe} mixes or samples. */
  public static SnapshotLoader of(Recipe recipe) {
    return new SnapshotLoader(Internals.mixture(recipe));
  }

  /**
   * Says that this is worker {@code rank}, from 0, of {@code workers} that are spread over {@code
   * machines}, with neighbouring ranks on each. By default, these come from torchrun's variables
   * RANK, WORLD_SIZE and GROUP_WORLD_SIZE; without those, the worker is alone.
   */
  public SnapshotLoader rank(int rank, int workers, int machines) {
    SnapshotLoader next = copy();
    next.rank = new WorkerRank(rank, workers, Checks.atLeast("machines", machines, 1));
    return next;
  }

  /** Limits the native memory of an epoch; 8 GiB by default. Mapped blocks do not count. */
  public SnapshotLoader maxMemory(long bytes) {
    SnapshotLoader next = copy();
    next.maxMemory = Checks.atLeast("maxMemory", bytes, 1);
    return next;
  }

  /**
   * Returns this worker's epochs. Only an element budget has it read blocks now. Close the result.
   */
  public TorchData open() {
    LoadOptions options = LoaderInternals.options(this);
    WorkerRank own = rank == null ? WorkerRank.of(System.getenv()) : rank;
    return new DeviceData(
        TaskEnvironment.alone("snapshot", maxMemory),
        Placement.ofLocalRank(DeviceChoice.parse(options.device), System.getenv("LOCAL_RANK")),
        new DatasetShard(dataset, options, own, new StatsCounter(null, dataset.kind())));
  }
}
