package io.sparktensor.torch;

import io.sparktensor.Batch;
import io.sparktensor.Tensor;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.Merge;
import io.sparktensor.internal.column.Table;
import io.sparktensor.internal.face.Faces;
import io.sparktensor.internal.prep.Encode;
import io.sparktensor.internal.prep.Operation;
import io.sparktensor.internal.prep.UserFunction;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.internal.Steps;
import io.sparktensor.torch.internal.DeviceChoice;
import io.sparktensor.torch.internal.Network;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** A saved model on a device. Several threads may predict at once. */
public final class LoadedModel implements AutoCloseable {
  /** The most that one run's one-hot rows take: with a million categories, each is 4 MB. */
  private static final int ONE_HOT_BYTES = 32 << 20;

  private final SavedModel saved;
  private final Network network;
  private final int maxRows;

  private LoadedModel(SavedModel saved, Network network) {
    this.saved = saved;
    this.network = network;
    long rowBytes = 1;
    for (Operation step : Steps.of(saved.preprocessor())) {
      if (step instanceof Encode encoder && encoder.oneHot()) {
        rowBytes += (long) Float.BYTES * encoder.categories().size();
      }
    }
    this.maxRows = (int) Math.max(1, ONE_HOT_BYTES / rowBytes);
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
    if (rows.rows() <= maxRows) {
      return run(rows);
    }
    List<Table> parts = new ArrayList<>();
    for (int from = 0; from < rows.rows(); from += maxRows) {
      parts.add(Faces.table(run(rows.slice(from, Math.min(rows.rows(), from + maxRows)))));
    }
    return Faces.batch(Merge.of(parts));
  }

  private Batch run(Batch rows) {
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
