package io.sparktensor.spark.internal.train;

import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.load.WorkerRank;
import io.sparktensor.spark.internal.compat.Cluster;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.internal.Placement;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import java.util.function.Function;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/**
 * What each worker's task does: spools every load, runs the user's function, and cleans up.
 *
 * @param names those of all its data. The ones that are not {@code opened} are the loads'
 * @param inbox the channel of the driver's {@link WorkerInbox}
 */
record WorkerTask(
    List<String> names,
    List<LoaderSpec> loads,
    Map<String, DatasetLoaderSpec> opened,
    int workers,
    String inbox,
    TensorFunction<Worker, ?> function)
    implements WorkerInputs.Task {
  @Override
  public @Nullable Object run(
      int rank,
      BiFunction<Integer, LoaderSpec, Spooled> spool,
      Function<String, List<String>> allGather) {
    TaskContext task = TaskContext.get();
    Map<String, TorchData> data = new LinkedHashMap<>();
    try (Worker worker = new Worker(rank, workers, task.attemptNumber(), data, inbox)) {
      WorkerRank seat =
          opened.isEmpty()
              ? WorkerRank.ALONE
              : WorkerRank.among(allGather.apply(Cluster.host()), rank);
      Map<String, JobStats> stats = new HashMap<>();
      int input = 0;
      for (String name : names) {
        DatasetLoaderSpec snapshot = opened.get(name);
        if (snapshot == null) {
          LoaderSpec load = loads.get(input);
          Placement placement = load.placement();
          data.put(name, spool.apply(input++, load).on(placement));
          stats.put(name, load.stats());
        } else {
          data.put(name, snapshot.open(seat, false));
          stats.put(name, snapshot.stats());
        }
      }
      Object result = function.apply(worker);
      stats.forEach((name, job) -> job.conclude(worker.data(name).stats()));
      return result;
    } catch (Exception e) {
      if (workers > 1 && !task.isInterrupted()) {
        WorkerInbox.sendFailure(inbox, rank, e);
      }
      throw Failures.rethrow(e);
    }
  }
}
