package io.sparktensor.spark.internal.train;

import io.sparktensor.spark.internal.compat.DriverChannel;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.Function;
import org.apache.spark.TaskContext;

/**
 * An all-gather of strings among workers, through the driver. Spark's own {@code allGather} polls
 * only once a second.
 */
final class Rendezvous implements DriverChannel.Receiver {
  private final int workers;
  private final Map<Object, Round> rounds = new HashMap<>();

  private record Round(Map<Integer, String> texts, List<Consumer<Object>> replies) {}

  Rendezvous(int workers) {
    this.workers = workers;
  }

  /** Returns a worker's all-gather, for any thread. It sends a text, and gives all by rank. */
  static Function<String, List<String>> join(String channel, int rank) {
    TaskContext task = TaskContext.get();
    DriverChannel.Sender driver = new DriverChannel.Sender(channel);
    AtomicInteger round = new AtomicInteger();
    return text ->
        List.of(
            (String[])
                driver.askUntilKilled(
                    task, task.stageAttemptNumber() + "/" + round.getAndIncrement(), rank, text));
  }

  @Override
  public synchronized void receive(Object[] message, Consumer<Object> reply) {
    Round round =
        rounds.computeIfAbsent(message[0], key -> new Round(new TreeMap<>(), new ArrayList<>()));
    round.texts().put((Integer) message[1], (String) message[2]);
    round.replies().add(reply);
    if (round.texts().size() == workers) {
      rounds.remove(message[0]);
      round.replies().forEach(each -> each.accept(round.texts().values().toArray(String[]::new)));
    }
  }
}
