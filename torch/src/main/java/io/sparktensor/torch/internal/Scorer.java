package io.sparktensor.torch.internal;

import io.sparktensor.Batch;
import io.sparktensor.Tensor;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.Merge;
import io.sparktensor.internal.column.Table;
import io.sparktensor.internal.face.Faces;
import io.sparktensor.internal.prep.Coding;
import io.sparktensor.internal.prep.Encode;
import io.sparktensor.internal.prep.Operation;
import io.sparktensor.internal.prep.UserFunction;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.internal.Steps;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Supplier;

/**
 * A saved model on a device: its preprocessing and its network. Several threads may use it at once.
 */
public final class Scorer implements AutoCloseable {
  /** The most that one run's one-hot rows take: with a million categories, each is 4 MB. */
  private static final int ONE_HOT_BYTES = 32 << 20;

  private final SavedModel saved;
  private final Network network;
  private final int maxRows;

  public Scorer(SavedModel saved, String device, int threads) {
    long rowBytes = 1;
    for (Operation step : Steps.of(saved.preprocessor())) {
      if (step instanceof UserFunction user) {
        user.function();
      } else if (Coding.in(step) instanceof Encode encoder && encoder.oneHot()) {
        rowBytes += (long) Float.BYTES * encoder.categories().size();
      }
    }
    this.saved = saved;
    this.maxRows = (int) Math.max(1, ONE_HOT_BYTES / rowBytes);
    this.network =
        new Network(saved.weights(), DeviceChoice.parse(device).resolve(null, null), threads);
  }

  /** Preprocesses raw rows and copies them to the device. The result runs the network, once. */
  public Supplier<Batch> ready(Batch rows) {
    if (rows.rows() > maxRows) {
      return () -> inParts(rows);
    }
    Batch prepared =
        saved
            .preprocessor()
            .apply(rows.select(saved.inputs().stream().map(Port::name).toArray(String[]::new)));
    if (prepared.rows() != rows.rows()) {
      throw new IllegalStateException(
          "The preprocessor gave %d rows for %d. A model's mapper must give one for each."
              .formatted(prepared.rows(), rows.rows()));
    }
    Supplier<List<Tensor>> run =
        rows.rows() == 0 ? List::of : network.ready(prepared, saved.features());
    return () -> outputs(rows.rows(), run.get());
  }

  private Batch inParts(Batch rows) {
    List<Table> parts = new ArrayList<>();
    for (int from = 0; from < rows.rows(); from += maxRows) {
      parts.add(Faces.table(ready(rows.slice(from, Math.min(rows.rows(), from + maxRows))).get()));
    }
    return Faces.batch(Merge.of(parts));
  }

  private Batch outputs(int rows, List<Tensor> results) {
    Batch outputs = Batch.empty();
    for (Port port : saved.outputs()) {
      TensorSpec spec = port.spec().orElseThrow();
      int[] shape = Shapes.prepend(rows, spec.shape().orElseThrow());
      Tensor result =
          rows == 0
              ? Tensor.zeros(spec.dtype().orElseThrow(), shape)
              : results.get(outputs.columnNames().size());
      if (result.dtype() != spec.dtype().orElseThrow() || !Arrays.equals(result.shape(), shape)) {
        throw new IllegalStateException(
            "For %d rows, the network gave %s, and its signature has %s for each. Export it with a first axis that varies, and no other."
                .formatted(rows, Faces.view(result), port));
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
