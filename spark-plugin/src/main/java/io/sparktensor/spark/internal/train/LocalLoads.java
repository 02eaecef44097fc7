package io.sparktensor.spark.internal.train;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.Threads;
import io.sparktensor.internal.column.Workspace;
import io.sparktensor.internal.load.Epoch;
import io.sparktensor.internal.load.Exchange;
import io.sparktensor.internal.load.Feed;
import io.sparktensor.internal.load.Framer;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.Meter;
import io.sparktensor.internal.load.Pager;
import io.sparktensor.internal.load.ProgressBar;
import io.sparktensor.internal.load.RecordCursor;
import io.sparktensor.internal.load.Records;
import io.sparktensor.internal.load.Shard;
import io.sparktensor.internal.load.Spool;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.internal.Placement;
import io.sparktensor.torch.internal.load.SpooledData;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaRDD;
import org.jspecify.annotations.Nullable;

/** Loads that involve no other worker: on the driver, and partition by partition. */
public final class LocalLoads {
  private LocalLoads() {}

  /** Starts one pass on the driver, through a spool only if its order needs one. */
  public static TorchBatches driverEpoch(Load.Planned plan, int epoch) {
    Checks.atLeast("The epoch", epoch, 0);
    Load load = plan.load();
    if (load.options().needsSpool()) {
      return driverData(plan).onlyEpoch(epoch, true);
    }
    JavaRDD<RecordCursor> rows = plan.cursors();
    AtomicReference<@Nullable DriverPages> started = new AtomicReference<>();
    ProgressBar bar =
        load.showsProgress()
            ? new ProgressBar(
                System.err, "epoch " + epoch, step -> requireNonNull(started.get()).fractionRead())
            : null;
    return load.stream(
        (workspace, meter) -> driverFeed(rows, load, epoch, workspace, meter, started::set),
        bar,
        true);
  }

  /** Starts streaming rows to the driver. */
  public static Feed driverFeed(
      JavaRDD<RecordCursor> rows,
      Load load,
      int epoch,
      Workspace workspace,
      Meter meter,
      Consumer<DriverPages> started) {
    DriverPages pages = new DriverPages(rows, load.schema(), load.hosts(), null);
    started.accept(pages);
    try {
      Feed feed =
          Epoch.ofStream(epoch, load.options(), pages, pages.layout(), 0, true, meter)
              .closing(pages);
      pages.start(workspace.threads());
      return feed;
    } catch (RuntimeException e) {
      pages.close();
      throw e;
    }
  }

  public static SpooledData driverData(Load.Planned plan) {
    Placement placement = plan.load().placement();
    return driverSpool(plan).on(placement);
  }

  /** Spools every row on the driver, in the order that a single worker would give them. */
  public static Spooled driverSpool(Load.Planned plan) {
    return plan.load()
        .spool(spool -> spool.seal(Exchange.Stretch.all(fetch(plan, spool))), 0, List::of);
  }

  /** Spools on the driver the shards that so many workers on executors would have. */
  public static List<Spooled> driverShards(Load.Planned plan, int workers) {
    Load load = plan.load();
    long start = System.nanoTime();
    List<Spool> spools = new ArrayList<>();
    try (Spool all = load.newSpool()) {
      fetch(plan, all);
      IntStream.range(0, workers).forEach(rank -> spools.add(load.newSpool()));
      new Exchange(load.options().seed, workers).deal(all, spools);
      List<Spooled> shards = new ArrayList<>();
      for (Shard shard : Shard.together(spools, load.options())) {
        Spooled spooled =
            new Spooled(load, spools.get(shards.size()), shard, load.stats().newMeter());
        spooled.spool().report(spooled.meter(), start);
        shards.add(spooled);
      }
      return shards;
    } catch (RuntimeException | Error e) {
      Failures.closeAll(spools);
      throw e;
    }
  }

  /** Adds every row to a spool on the driver, and returns their number. */
  private static long fetch(Load.Planned plan, Spool spool) {
    Load load = plan.load();
    LoaderChecks.checkSpoolAllowed(plan.spark());
    long count = 0;
    try (DriverPages pages =
            new DriverPages(plan.cursors(), load.schema(), load.hosts(), load.options().key);
        Threads threads = new Threads(load.hosts().current().name(), 1, UnaryOperator.identity())) {
      pages.start(threads);
      for (Records page = pages.next(); page != null; page = pages.next()) {
        for (int row = 0; row < page.rows(); row++, count++) {
          spool.add(page.framed(row));
        }
      }
    }
    return count;
  }

  public static <R> List<R> mapPartitions(
      Load.Planned plan, TensorFunction<TorchBatches, R> function) {
    Load load = plan.load();
    if (load.options().resume != null) {
      throw new TensorException(
          "One state cannot resume many partitions. Use mapWorkers, or iterate on the driver.");
    }
    if (load.options().needsSpool()) {
      LoaderChecks.checkSpoolAllowed(plan.spark());
    }
    return plan.cursors()
        .mapPartitionsWithIndex(
            (partition, rows) -> {
              // Closed here and not at the task's end: by then Spark has freed what the reader is
              // reading.
              try (TorchBatches batches = open(load, load.framer(rows, partition), partition)) {
                R result = function.apply(batches);
                load.stats().conclude(batches.stats());
                return Collections.singleton(result).iterator();
              }
            },
            false)
        .collect();
  }

  private static TorchBatches open(Load load, Framer records, int partition) {
    LoadOptions options = load.options();
    if (options.needsSpool()) {
      Placement placement = load.placement();
      return load.spool(
              spool -> {
                spool.addAll(records);
                spool.seal();
              },
              partition,
              List::of)
          .on(placement)
          .onlyEpoch(0, false);
    }
    return load.stream(
        (workspace, meter) ->
            Epoch.ofStream(
                0,
                options,
                new Pager(records, workspace.pages(), options.maxRows()),
                records.layout(),
                partition,
                false,
                meter),
        null,
        false);
  }
}
