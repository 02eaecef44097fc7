package io.sparktensor.it.job;

import io.sparktensor.Batch;
import io.sparktensor.Snapshot;
import io.sparktensor.TensorException;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.snapshot.SnapshotLoader;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.LongStream;

/** Reads each table, or prints why it cannot, in a JVM that has no Spark and no Hadoop. */
public final class WithoutSpark {
  private WithoutSpark() {}

  public static void main(String[] args) {
    for (String path : List.of(args).subList(1, args.length)) {
      try {
        Snapshot data = Snapshot.open(Path.of(path)).withCache(Path.of(args[0]), 1 << 20);
        // Every block is decoded.
        Batch all = data.get(LongStream.range(0, data.rows()).toArray());
        System.out.println(Path.of(path).getFileName() + " has " + all.rows() + " rows");
        if (Boolean.getBoolean("torch")) {
          try (TorchData rows = SnapshotLoader.of(data.select("id")).batchSize(2).open()) {
            System.out.println(Arrays.toString(rows.epoch(0).next().get("id").toLongArray()));
          }
        }
        long half = data.split(new double[] {0.5, 0.5}, 0).get(0).rows();
        System.out.println("A part of " + Path.of(path).getFileName() + " has " + half + " rows");
      } catch (TensorException e) {
        System.out.println(e.getMessage());
      }
    }
  }
}
