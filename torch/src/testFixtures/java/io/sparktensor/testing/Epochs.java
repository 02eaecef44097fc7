package io.sparktensor.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.snapshot.SnapshotLoader;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** Reads the column {@code id} of a loader's batches. */
public final class Epochs {
  private Epochs() {}

  public static List<List<Long>> ids(TorchBatches batches) {
    List<List<Long>> steps = new ArrayList<>();
    batches.forEach(
        batch -> steps.add(Arrays.stream(batch.get("id").toLongArray()).boxed().toList()));
    return steps;
  }

  /** Returns each step's rows, of all workers together and sorted. */
  public static List<List<Long>> steps(SnapshotLoader loader, int workers, int batchSize) {
    List<List<List<Long>>> ranks = new ArrayList<>();
    for (int rank = 0; rank < workers; rank++) {
      try (TorchData data = loader.rank(rank, workers, workers).batchSize(batchSize).open()) {
        ranks.add(ids(data.epoch(data.firstEpoch())));
      }
    }
    assertThat(ranks)
        .allMatch(own -> own.size() == ranks.get(0).size() && !own.contains(List.of()));
    return IntStream.range(0, ranks.get(0).size())
        .mapToObj(step -> ranks.stream().flatMap(own -> own.get(step).stream()).sorted().toList())
        .toList();
  }

  public static List<Long> flat(List<List<Long>> steps) {
    return steps.stream().flatMap(List::stream).sorted().toList();
  }
}
