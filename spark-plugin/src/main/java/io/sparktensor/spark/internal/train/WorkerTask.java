package io.sparktensor.spark.internal.train;

import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Failures;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.internal.Placement;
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
 * @param inbox the channel of the driver's {@link WorkerInbox}
 */
record WorkerTask(
    List<String> names,
    List<Load> loads,
    int workers,
    String inbox,
    TensorFunction<Worker, ?> function)
    implements WorkerInputs.Task {
  @Override
  public @Nullable Object run(
      int rank,
      BiFunction<Integer, Load, Spooled> spool,
      Function<String, List<String>> allGather) {
    TaskContext task = TaskContext.get();
    Map<String, TorchData> data = new LinkedHashMap<>();
    try (Worker worker = new Worker(rank, workers, task.attemptNumber(), data, inbox)) {
      for (int input = 0; input < loads.size(); input++) {
        Placement placement = loads.get(input).placement();
        data.put(names.get(input), spool.apply(input, loads.get(input)).on(placement));
      }
      Object result = function.apply(worker);
      for (int input = 0; input < loads.size(); input++) {
        loads.get(input).stats().conclude(worker.data(names.get(input)).stats());
      }
      return result;
    } catch (Exception e) {
      if (workers > 1 && !task.isInterrupted()) {
        WorkerInbox.sendFailure(inbox, rank, e);
      }
      throw Failures.rethrow(e);
    }
  }
}
