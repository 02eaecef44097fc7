package io.sparktensor.internal.load;

import io.sparktensor.TensorException;
import java.io.Serializable;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/**
 * A worker's rank and the world size. The ranks on one machine are consecutive.
 *
 * @param machines how many the workers are spread over
 */
public record WorkerRank(int rank, int workers, int machines) implements Serializable {
  public static final WorkerRank ALONE = new WorkerRank(0, 1, 1);

  public WorkerRank {
    if (rank < 0 || rank >= workers) {
      throw new TensorException(
          "The rank is %d, of %d workers. Count ranks from 0.".formatted(rank, workers));
    }
  }

  /** Reads torchrun's variables. Without them, the worker is alone. */
  public static WorkerRank of(Map<String, String> environment) {
    int workers = number(environment, "WORLD_SIZE", 1);
    int local = Math.max(1, number(environment, "LOCAL_WORLD_SIZE", workers));
    // The machines decide the order, so every rank must come to the same number.
    int machines =
        number(environment, "GROUP_WORLD_SIZE", workers % local == 0 ? workers / local : -1);
    return new WorkerRank(
        number(environment, "RANK", workers == 1 ? 0 : -1), workers, Math.max(1, machines));
  }

  /** Ranks a worker, given every worker's host, so that each host's ranks are consecutive. */
  public static WorkerRank among(List<String> hosts, int index) {
    List<String> machines = hosts.stream().distinct().toList();
    int own = machines.indexOf(hosts.get(index));
    long before =
        hosts.stream().filter(host -> machines.indexOf(host) < own).count()
            + Collections.frequency(hosts.subList(0, index), hosts.get(index));
    return new WorkerRank((int) before, hosts.size(), machines.size());
  }

  private static int number(Map<String, String> environment, String name, int otherwise) {
    String text = environment.getOrDefault(name, Integer.toString(otherwise)).strip();
    if (!text.matches("\\d{1,9}")) {
      throw new TensorException(
          "The variable %s is %s. Set it to a whole number, or give the loader its rank."
              .formatted(name, environment.containsKey(name) ? '"' + text + '"' : "not set"));
    }
    return Integer.parseInt(text);
  }
}
