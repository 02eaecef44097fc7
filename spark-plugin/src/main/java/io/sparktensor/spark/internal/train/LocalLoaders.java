package io.sparktensor.spark.internal.train;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.Exchange;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.column.TaskThreads;
import io.sparktensor.internal.load.Epoch;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.ProgressBar;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.internal.load.SpoolShard;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.spark.internal.compat.Jobs;
import io.sparktensor.spark.internal.session.Settings;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.internal.Placement;
import io.sparktensor.torch.internal.load.DeviceData;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaRDD;
import org.jspecify.annotations.Nullable;

/** Loads that involve no other worker: on the driver, and partition by partition. */
public final class LocalLoaders {
  private LocalLoaders() {}

  /** Starts one pass on the driver, through a spool only if its order needs one. */
  public static TorchBatches driverEpoch(LoaderSpec.Planned plan, int epoch) {
    Checks.atLeast("The epoch", epoch, 0);
    LoaderSpec load = plan.load();
    if (load.options().needsSpool()) {
      return driverData(plan).onlyEpoch(epoch, true);
    }
    JavaRDD<RowReader> rows = plan.readers();
    AtomicReference<@Nullable DriverBlocks> started = new AtomicReference<>();
    ProgressBar bar =
        load.showsProgress()
            ? new ProgressBar(
                System.err, "epoch " + epoch, step -> requireNonNull(started.get()).fractionRead())
            : null;
    return load.stream(
        (workspace, meter) -> {
          DriverBlocks blocks = new DriverBlocks(rows, load);
          started.set(blocks);
          return blocks.feed(epoch, workspace, meter);
        },
        bar,
        true);
  }

  public static DeviceData driverData(LoaderSpec.Planned plan) {
    Placement placement = plan.load().placement();
    return driverSpool(plan).on(placement);
  }

  /** Spools every row on the driver, in the order that a single worker would give them. */
  public static Spooled driverSpool(LoaderSpec.Planned plan) {
    return plan.load()
        .spool(
            spool -> {
              fetch(plan, spool);
              plan.load().options().sealExchanged(spool, null);
            },
            0,
            List::of);
  }

  /** Spools on the driver the shards that so many workers on executors would have. */
  public static List<Spooled> driverShards(LoaderSpec.Planned plan, int workers) {
    LoaderSpec load = plan.load();
    long start = System.nanoTime();
    List<Spool> spools = new ArrayList<>();
    try (Spool all = LoaderSpec.newSpool(load.blockSchema(true))) {
      fetch(plan, all);
      all.seal();
      IntStream.range(0, workers).forEach(rank -> spools.add(LoaderSpec.newSpool(all.schema())));
      List<Exchange.Stretch> stretches =
          new Exchange(load.options().seed, workers).deal(all, spools);
      IntStream.range(0, workers)
          .forEach(rank -> load.options().sealExchanged(spools.get(rank), stretches.get(rank)));
      List<Spooled> shards = new ArrayList<>();
      for (SpoolShard shard : SpoolShard.together(spools, load.options())) {
        Spooled spooled =
            new Spooled(load, spools.get(shards.size()), shard, load.stats().newMeter());
        spooled
            .meter()
            .worked(
                StatsCounter.Step.SPOOL,
                spooled.spool().addedRows(),
                spooled.spool().addedBytes(),
                start);
        shards.add(spooled);
      }
      return shards;
    } catch (RuntimeException | Error e) {
      Failures.closeAll(spools);
      throw e;
    }
  }

  /** Adds every row to a spool on the driver. */
  private static void fetch(LoaderSpec.Planned plan, Spool spool) {
    LoaderSpec load = plan.load();
    Settings.checkSpoolAllowed(plan.spark());
    try (DriverBlocks blocks = new DriverBlocks(plan.readers(), load, spool.schema());
        TaskThreads threads =
            new TaskThreads(load.hosts().current().name(), 1, UnaryOperator.identity())) {
      blocks.start(threads);
      for (Block block = blocks.next(); block != null; block = blocks.next()) {
        spool.add(block);
      }
    }
  }

  public static <R> List<R> mapPartitions(
      LoaderSpec.Planned plan, TensorFunction<TorchBatches, R> function) {
    LoaderSpec load = plan.load();
    if (load.options().resume != null) {
      throw new TensorException(
          "One state cannot resume many partitions. Use mapWorkers, or iterate on the driver.");
    }
    if (load.options().needsSpool()) {
      Settings.checkSpoolAllowed(plan.spark());
    }
    if (load.options().shufflesPartitions) {
      throw new TensorException(
          "shufflePartitions() is for one pass on the driver, and here each task reads one partition. Remove it.");
    }
    JavaRDD<R> results =
        plan.readers()
            .mapPartitionsWithIndex(
                (partition, rows) -> {
                  // Closed here and not at the task's end: by then Spark has freed what the reader
                  // is
                  // reading.
                  try (TorchBatches batches = open(load, rows.next(), partition)) {
                    R result = function.apply(batches);
                    load.stats().conclude(batches.stats());
                    return Collections.singleton(result).iterator();
                  }
                },
                false);
    return Jobs.cancellable(results.context(), results::collect);
  }

  private static TorchBatches open(LoaderSpec load, RowReader rows, int partition) {
    LoadOptions options = load.options();
    if (options.needsSpool()) {
      Placement placement = load.placement();
      return load.spool(
              spool -> {
                load.fill(spool, List.of(partition), 1, only -> rows);
                options.sealInOrder(spool);
              },
              partition,
              List::of)
          .on(placement)
          .onlyEpoch(0, false);
    }
    return load.stream(
        (workspace, meter) ->
            Epoch.ofPartition(options, rows, load.blockSchema(false), partition, workspace, meter),
        null,
        false);
  }
}
