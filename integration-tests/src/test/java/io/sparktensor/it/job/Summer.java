package io.sparktensor.it.job;

import ai.djl.Model;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.nn.LambdaBlock;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.spark.Predictor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.torch.Models;
import java.io.IOException;
import java.util.List;
import java.util.function.Supplier;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** A network that adds up a row. Executors find it in the job's own jar. */
public final class Summer implements Supplier<Block> {
  @Override
  public Block get() {
    return LambdaBlock.singleton(x -> x.sum(new int[] {1}));
  }

  static Predictor predictor(Dataset<Row> example) throws IOException {
    try (Model model = Model.newInstance("summer", "PyTorch")) {
      model.setBlock(new Summer().get());
      model.getBlock().initialize(model.getNDManager(), DataType.FLOAT32, new Shape(1, 2));
      return Predictor.of(
              Models.create(
                  Models.weights(model, Summer.class),
                  Preprocessor.none(),
                  Tensors.head(example, 2),
                  List.of("x"),
                  List.of("sum")))
          .batchSize(16);
    }
  }
}
