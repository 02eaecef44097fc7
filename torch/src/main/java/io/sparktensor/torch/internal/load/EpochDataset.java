package io.sparktensor.torch.internal.load;

import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.training.dataset.Batch;
import ai.djl.training.dataset.Dataset;
import ai.djl.translate.Batchifier;
import ai.djl.util.Progress;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.TorchPadded;
import io.sparktensor.torch.TorchRagged;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Map;

/** Presents a {@link TorchData} to DJL's training loops. */
final class EpochDataset implements Dataset {
  private final TorchData data;
  private final List<String> inputs;
  private final List<String> labels;
  private int nextEpoch;

  EpochDataset(TorchData data, List<String> inputs, List<String> labels) {
    this.data = data;
    this.inputs = List.copyOf(inputs);
    this.labels = List.copyOf(labels);
    this.nextEpoch = data.firstEpoch();
  }

  @Override
  public Iterable<Batch> getData(NDManager unused) {
    int epoch = nextEpoch++;
    return () -> {
      TorchBatches batches = data.epoch(epoch);
      return new Iterator<>() {
        @Override
        public boolean hasNext() {
          return batches.hasNext();
        }

        @Override
        public Batch next() {
          TorchBatch batch = batches.next();
          return adapt(batch, batches.state().step() - 1);
        }
      };
    };
  }

  @Override
  public void prepare(Progress progress) {}

  private Batch adapt(TorchBatch batch, long step) {
    return new Batch(
        batch.manager(),
        arrays(batch, inputs),
        arrays(batch, labels),
        batch.rows(),
        Batchifier.STACK,
        Batchifier.STACK,
        step,
        data.steps()) {
      @Override
      public void close() {
        batch.close();
      }
    };
  }

  private static NDList arrays(TorchBatch batch, List<String> names) {
    NDList arrays = new NDList();
    for (String name : names) {
      Object column = batch.result() instanceof Map<?, ?> columns ? columns.get(name) : null;
      if (column instanceof TorchRagged ragged) {
        Collections.addAll(arrays, ragged.values(), ragged.offsets());
      } else if (column instanceof TorchPadded padded) {
        Collections.addAll(arrays, padded.values(), padded.mask());
      } else {
        arrays.add(batch.get(name));
      }
    }
    return arrays;
  }
}
