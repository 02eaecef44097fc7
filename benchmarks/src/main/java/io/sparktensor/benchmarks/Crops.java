package io.sparktensor.benchmarks;

import io.sparktensor.ImageSteps;
import io.sparktensor.Snapshot;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.snapshot.SnapshotLoader;
import java.nio.file.Path;
import java.util.stream.IntStream;

/** Our Java side of the race in {@code peers/crops.py}, with no Spark. */
final class Crops {
  private static final ImageSteps STEPS =
      ImageSteps.decode().randomResizedCrop(224, 224).randomFlip();

  private Crops() {}

  static Delivered epoch(Path table, boolean check) {
    SnapshotLoader loader =
        SnapshotLoader.of(Snapshot.open(table))
            .batchSize(64)
            .shuffle(1)
            .images("x", check ? STEPS.withoutRandom() : STEPS);
    long[] totals = new long[2];
    try (TorchData data = loader.open()) {
      data.epoch(0)
          .forEach(
              batch -> {
                totals[0] += batch.get("x").size();
                totals[1] += check ? checksum(batch) : 0;
              });
    }
    return new Delivered(totals[0], totals[1], 0);
  }

  private static long checksum(TorchBatch batch) {
    int[] pixels = batch.get("x").toUint8Array();
    long[] labels = batch.get("label").toLongArray();
    int row = pixels.length / labels.length;
    return IntStream.range(0, pixels.length)
        .mapToLong(i -> Math.abs(pixels[i] - 128) * (labels[i / row] % 7 + 1))
        .sum();
  }
}
