package io.sparktensor.benchmarks;

import ai.djl.ndarray.NDArray;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchTensors;
import java.io.Serializable;
import java.util.List;
import java.util.stream.LongStream;
import java.util.zip.CRC32;

/**
 * What a pass gave its consumer.
 *
 * @param checksum the sum over rows of (CRC-32 of x + 1) * (label + 1), as in {@code
 *     peers/contest.py}
 * @param nanos how long it took, if that is not the whole call
 */
record Delivered(long bytes, long checksum, long nanos) implements Serializable {
  static final Delivered NOTHING = new Delivered(0, 0, 0);

  static Delivered by(TorchBatches batches, boolean ragged, boolean check) {
    long[] sums = new long[2];
    batches.forEach(
        batch -> {
          NDArray x = ragged ? batch.ragged("x").values() : batch.get("x");
          int width = x.getDataType().getNumOfBytes();
          sums[0] += x.size() * width;
          if (check) {
            long[] labels = batch.get("label").toLongArray();
            long[] offsets =
                ragged
                    ? batch.ragged("x").offsets().toLongArray()
                    : LongStream.rangeClosed(0, labels.length)
                        .map(row -> row * x.size() / labels.length)
                        .toArray();
            byte[] values = TorchTensors.toTensor(x).toBytes();
            for (int row = 0; row < labels.length; row++) {
              CRC32 crc = new CRC32();
              crc.update(
                  values,
                  (int) offsets[row] * width,
                  (int) (offsets[row + 1] - offsets[row]) * width);
              sums[1] += (crc.getValue() + 1) * (labels[row] + 1);
            }
          }
        });
    return new Delivered(sums[0], sums[1], 0);
  }

  /** Joins parts that ran side by side. */
  static Delivered sum(List<Delivered> parts) {
    return parts.stream()
        .reduce(
            NOTHING,
            (a, b) ->
                new Delivered(
                    a.bytes + b.bytes, a.checksum + b.checksum, Math.max(a.nanos, b.nanos)));
  }
}
