package io.sparktensor.torch;

import ai.djl.Model;
import ai.djl.nn.Block;
import io.sparktensor.Batch;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import io.sparktensor.internal.face.Faces;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.Weights;
import io.sparktensor.torch.internal.Network;
import java.io.BufferedOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalInt;
import java.util.function.Supplier;

/** Makes saved models in Java. */
public final class Models {
  private Models() {}

  /**
   * Copies the parameters of a model that was trained with DJL. A worker can return the result.
   *
   * @param architecture builds the same block, untrained. It needs a public constructor of no
   *     arguments, and a server needs its jar
   */
  public static Weights weights(Model trained, Class<? extends Supplier<Block>> architecture)
      throws IOException {
    if (!trained.getBlock().isInitialized()) {
      throw new TensorException(
          "This model's block has not been initialized, so it has no weights. Train it first.");
    }
    Path file = Files.createTempFile("spark-tensor-", ".params");
    try {
      try (DataOutputStream out =
          new DataOutputStream(new BufferedOutputStream(Files.newOutputStream(file)))) {
        trained.getBlock().saveParameters(out);
      }
      try (InputStream in = Files.newInputStream(file)) {
        return Weights.read(Weights.Kind.DJL, in, architecture.getName());
      }
    } finally {
      Files.deleteIfExists(file);
    }
  }

  /** Is {@link SavedModel#of}, with the outputs' dtypes and shapes from a trial run on the CPU. */
  public static SavedModel create(
      Weights weights,
      Preprocessor preprocessor,
      Batch example,
      List<String> features,
      List<String> outputs) {
    SavedModel draft = SavedModel.of(weights, preprocessor, example, features, List.of());
    List<Tensor> results;
    try (Network network = new Network(weights, OptionalInt.empty(), 0)) {
      results = network.ready(draft.preprocessor().apply(example), draft.features()).get();
    }
    if (results.size() != outputs.size()
        || results.stream()
            .anyMatch(each -> each.rank() == 0 || each.shape()[0] != example.rows())) {
      throw new TensorException(
          "For %d rows, the network gives %s, and the outputs are named %s. Name each, and give each a first axis of the rows."
              .formatted(example.rows(), results.stream().map(Faces::view).toList(), outputs));
    }
    List<Port> ports = new ArrayList<>();
    for (Tensor result : results) {
      ports.add(
          new Port(
              outputs.get(ports.size()),
              result.dtype().toString(),
              Arrays.stream(result.shape()).skip(1).boxed().toList()));
    }
    return SavedModel.of(weights, preprocessor, example, features, ports);
  }
}
