package io.sparktensor.spark.internal.train;

import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.load.Epoch;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.spark.internal.compat.Jobs;
import io.sparktensor.spark.internal.session.Settings;
import io.sparktensor.torch.TorchBatches;
import java.util.Collections;
import java.util.List;
import java.util.function.Consumer;
import org.apache.spark.api.java.JavaRDD;

/** Runs a function over the batches of each partition, in that partition's task. */
public final class PartitionLoader {
  private PartitionLoader() {}

  public static <R> List<R> map(
      DataFrameLoaderSpec spec, TensorFunction<TorchBatches, R> function) {
    if (spec.options.resume != null) {
      throw new TensorException(
          "One state cannot resume many partitions. Use mapWorkers, or iterate on the driver.");
    }
    if (spec.options.needsSpool()) {
      Settings.checkSpoolAllowed(spec.spark);
    }
    if (spec.options.shufflesPartitions) {
      throw new TensorException(
          "shufflePartitions() is for one pass on the driver, and here each task reads one partition. Remove it.");
    }
    JavaRDD<R> results =
        spec.readers()
            .mapPartitionsWithIndex(
                (partition, rows) -> {
                  // Closed here: by the task's end, Spark has freed what the reader reads.
                  try (TorchBatches batches = open(spec, rows.next(), partition)) {
                    R result = function.apply(batches);
                    spec.stats.addVerdict(batches.stats());
                    return Collections.singleton(result).iterator();
                  }
                },
                false);
    return Jobs.cancellable(results.context(), results::collect);
  }

  private static TorchBatches open(DataFrameLoaderSpec spec, RowReader rows, int partition) {
    LoadOptions options = spec.options;
    if (options.needsSpool()) {
      Consumer<Spool> fill =
          spool -> {
            spec.fill(spool, List.of(partition), 1, only -> rows);
            options.sealInOrder(spool);
          };
      return spec.open(() -> spec.spool(fill, partition, List::of)).onlyEpoch(0, false);
    }
    BlockSchema schema = spec.blockSchema(false);
    return spec.stream(
        (resources, counter) ->
            Epoch.ofPartition(options, rows, schema, partition, resources, counter),
        null,
        false);
  }
}
