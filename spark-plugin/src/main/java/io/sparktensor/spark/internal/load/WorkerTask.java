package io.sparktensor.spark.internal.load;

import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.load.Exchange;
import io.sparktensor.spark.TorchWorker;
import io.sparktensor.spark.internal.Scala;
import io.sparktensor.torch.TorchData;
import java.io.Serial;
import java.io.Serializable;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.Partition;
import scala.runtime.AbstractFunction1;

/** What each worker's task does: spools every load, runs the user's function, and cleans up. */
final class WorkerTask<R>
    extends AbstractFunction1<
        scala.collection.Iterator<WorkerSlots.Slot>, scala.collection.Iterator<Object>>
    implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  private final List<String> names;
  private final List<Load> loads;
  private final int workers;
  private final String inbox;
  private final TensorFunction<TorchWorker, R> function;

  /**
   * @param inbox the channel of the driver's {@link WorkerInbox}
   */
  WorkerTask(
      List<String> names,
      List<Load> loads,
      int workers,
      String inbox,
      TensorFunction<TorchWorker, R> function) {
    this.names = names;
    this.loads = loads;
    this.workers = workers;
    this.inbox = inbox;
    this.function = function;
  }

  @Override
  public scala.collection.Iterator<Object> apply(
      scala.collection.Iterator<WorkerSlots.Slot> slots) {
    WorkerSlots.Slot slot = slots.next();
    Map<String, TorchData> data = new LinkedHashMap<>();
    try (Worker worker =
        new Worker(slot.rank(), workers, slot.task().attemptNumber(), data, inbox)) {
      for (int input = 0; input < loads.size(); input++) {
        data.put(names.get(input), spool(slot, input));
      }
      R result = function.apply(worker);
      for (int input = 0; input < loads.size(); input++) {
        loads.get(input).stats().conclude(worker.data(names.get(input)).stats());
      }
      return Scala.seq(Collections.<Object>singletonList(result)).iterator();
    } catch (Exception e) {
      if (workers > 1 && !slot.task().isInterrupted()) {
        WorkerInbox.sendFailure(inbox, slot.rank(), e);
      }
      throw Failures.rethrow(e);
    }
  }

  private TorchData spool(WorkerSlots.Slot slot, int input) {
    Load load = loads.get(input);
    return load.spool(
        spool -> {
          if (load.options().exchange) {
            RowExchange.receive(slot, input, new Exchange(load.options().seed, workers), spool);
            return;
          }
          for (Partition partition : slot.partitions().get(input)) {
            Load.addAll(load.framer(slot.read(input, partition), partition.index()), spool);
          }
          spool.seal();
        },
        slot.rank(),
        own -> workers == 1 ? List.of(own) : List.of(BarrierTaskContext.get().allGather(own)));
  }
}
