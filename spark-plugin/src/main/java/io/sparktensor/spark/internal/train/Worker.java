package io.sparktensor.spark.internal.train;

import io.sparktensor.internal.block.Spool;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.apache.spark.TaskContext;

/**
 * One worker of a {@link WorkerJob}, inside its task.
 *
 * @param inputs the job's DataFrames, in the order of the slot's inputs
 * @param allGather sends a text to all workers, and returns each one's by rank
 * @param inbox the channel of the driver's {@link WorkerInbox}
 */
public record Worker(
    TaskContext task,
    WorkerSlots.Slot slot,
    int worldSize,
    List<RowRouting> inputs,
    Function<String, List<String>> allGather,
    String inbox) {
  public int rank() {
    return slot.index();
  }

  /** Sends values to the driver, and returns once its listener has seen them. */
  public void report(Map<String, ?> values) {
    WorkerInbox.sendReport(inbox, rank(), task.attemptNumber(), values);
  }

  /** Fills a spool with this worker's rows of a DataFrame, and seals it. */
  void receive(DataFrameLoaderSpec spec, Spool spool) {
    int input = inputs.stream().map(RowRouting::spec).toList().indexOf(spec);
    inputs.get(input).receive(this, slot.partitions().get(input), spool);
  }
}
