package io.sparktensor.spark;

import ai.djl.Device;
import ai.djl.training.dataset.Dataset;
import io.sparktensor.LoaderState;
import io.sparktensor.LoaderStats;
import io.sparktensor.spark.internal.train.Worker;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchData;
import java.util.List;
import java.util.Map;

/** A worker as its function sees it. */
record TaskWorker(Worker worker) implements TorchWorker {
  @Override
  public int rank() {
    return worker.rank();
  }

  @Override
  public int count() {
    return worker.count();
  }

  @Override
  public TorchData data(String name) {
    return worker.data(name);
  }

  @Override
  public void report(Map<String, ?> values) {
    worker.report(values);
  }

  private TorchData main() {
    return worker.all().values().iterator().next();
  }

  @Override
  public TorchBatches epoch(int epoch) {
    return main().epoch(epoch);
  }

  @Override
  public int firstEpoch() {
    return main().firstEpoch();
  }

  @Override
  public long steps() {
    return main().steps();
  }

  @Override
  public long rows() {
    return main().rows();
  }

  @Override
  public Device device() {
    return main().device();
  }

  @Override
  public LoaderState state() {
    return main().state();
  }

  @Override
  public LoaderStats stats() {
    return main().stats();
  }

  @Override
  public Dataset asDataset(List<String> inputs, List<String> labels) {
    return main().asDataset(inputs, labels);
  }

  @Override
  public void close() {
    worker.close();
  }
}
