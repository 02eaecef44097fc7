package io.sparktensor.torch;

import io.sparktensor.Batch;
import io.sparktensor.TensorException;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.torch.internal.Scorer;
import java.util.List;
import java.util.Map;

/** A saved model on a device. Several threads may predict at once. */
public final class LoadedModel implements AutoCloseable {
  private final Scorer scorer;
  private final SavedModel saved;

  /** The predictions under way. The last to end after {@link #close} frees the network. */
  private int running;

  private boolean closed;

  private LoadedModel(Scorer scorer, SavedModel saved) {
    this.scorer = scorer;
    this.saved = saved;
  }

  /** Loads a model onto a device: {@code cpu}, {@code cuda}, or one such as {@code cuda:1}. */
  public static LoadedModel open(SavedModel saved, String device) {
    return open(saved, device, 0);
  }

  /**
   * Loads a model onto a device. {@code threads} is how many one ONNX prediction uses; 0 for all
   * cores.
   */
  public static LoadedModel open(SavedModel saved, String device, int threads) {
    return new LoadedModel(new Scorer(saved, ModelInternals.python(saved), device, threads), saved);
  }

  /**
   * Preprocesses raw rows, and returns the outputs alone. An output with no axis is a plain column.
   */
  public Batch predict(Batch rows) {
    enter();
    try {
      return scorer.prepare(rows).get();
    } finally {
      leave();
    }
  }

  /** Returns the class names of each label column that the model was saved with. */
  public Map<String, List<String>> classes() {
    return saved.classes();
  }

  /**
   * Frees the model. Any Python functions end at once, which fails the predictions that wait for
   * them.
   */
  @Override
  public synchronized void close() {
    if (!closed) {
      closed = true;
      if (running == 0) {
        scorer.close();
      } else {
        scorer.endFunctions();
      }
    }
  }

  private synchronized void enter() {
    if (closed) {
      throw new TensorException("This model is closed. Open it again.");
    }
    running++;
  }

  private synchronized void leave() {
    if (--running == 0 && closed) {
      scorer.close();
    }
  }
}
