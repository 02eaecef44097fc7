package io.sparktensor.torch;

import io.sparktensor.Batch;
import io.sparktensor.Tensor;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.face.Faces;
import io.sparktensor.internal.prep.Operation;
import io.sparktensor.internal.prep.UserFunction;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.internal.Steps;
import io.sparktensor.torch.internal.DeviceChoice;
import io.sparktensor.torch.internal.Network;
import java.util.Arrays;
import java.util.List;

/** A saved model on a device. Several threads may predict at once. */
public final class LoadedModel implements AutoCloseable {
  private final SavedModel saved;
  private final Network network;

  private LoadedModel(SavedModel saved, Network network) {
    this.saved = saved;
    this.network = network;
  }

  /** The device is {@code cpu}, {@code cuda} or one such as {@code cuda:1}. */
  public static LoadedModel open(SavedModel saved, String device) {
    return open(saved, device, 0);
  }

  /** {@code threads} is how many one ONNX prediction uses; 0 for all cores. */
  public static LoadedModel open(SavedModel saved, String device, int threads) {
    for (Operation step : Steps.of(saved.preprocessor())) {
      if (step instanceof UserFunction user) {
        user.function();
      }
    }
    return new LoadedModel(
        saved,
        new Network(saved.weights(), DeviceChoice.parse(device).resolve(null, null), threads));
  }

  /**
   * Preprocesses raw rows, and returns the outputs alone. An output with no axis is a plain column.
   */
  public Batch predict(Batch rows) {
    Batch prepared =
        saved
            .preprocessor()
            .apply(rows.select(saved.inputs().stream().map(Port::name).toArray(String[]::new)));
    if (prepared.rows() != rows.rows()) {
      throw new IllegalStateException(
          "The preprocessor gave %d rows for %d. A model's mapper must give one for each."
              .formatted(prepared.rows(), rows.rows()));
    }
    List<Tensor> results = rows.rows() == 0 ? List.of() : network.run(prepared, saved.features());
    Batch outputs = Batch.empty();
    for (Port port : saved.outputs()) {
      TensorSpec spec = port.spec().orElseThrow();
      int[] shape = Shapes.prepend(rows.rows(), spec.shape().orElseThrow());
      Tensor result =
          rows.rows() == 0
              ? Tensor.zeros(spec.dtype().orElseThrow(), shape)
              : results.get(outputs.columnNames().size());
      if (result.dtype() != spec.dtype().orElseThrow() || !Arrays.equals(result.shape(), shape)) {
        throw new IllegalStateException(
            "For %d rows, the network gave %s, and its signature has %s for each. Export it with a first axis that varies, and no other."
                .formatted(rows.rows(), Faces.view(result), port));
      }
      outputs = outputs.with(port.name(), result);
    }
    return outputs;
  }

  @Override
  public void close() {
    network.close();
  }
}
