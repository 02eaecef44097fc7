package io.sparktensor.torch;

import io.sparktensor.Batch;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.internal.Steps;
import io.sparktensor.torch.internal.Scorer;

/** A saved model on a device. Several threads may predict at once. */
public final class LoadedModel implements AutoCloseable {
  private final Scorer scorer;

  private LoadedModel(Scorer scorer) {
    this.scorer = scorer;
  }

  /** The device is {@code cpu}, {@code cuda} or one such as {@code cuda:1}. */
  public static LoadedModel open(SavedModel saved, String device) {
    return open(saved, device, 0);
  }

  /** {@code threads} is how many one ONNX prediction uses; 0 for all cores. */
  public static LoadedModel open(SavedModel saved, String device, int threads) {
    return new LoadedModel(new Scorer(saved, Steps.python(saved), device, threads));
  }

  /**
   * Preprocesses raw rows, and returns the outputs alone. An output with no axis is a plain column.
   */
  public Batch predict(Batch rows) {
    return scorer.ready(rows).get();
  }

  @Override
  public void close() {
    scorer.close();
  }
}
