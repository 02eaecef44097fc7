package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.ml.Preprocessor;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.Weights;
import io.sparktensor.spark.Predictor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.ml.PreprocessorModel;
import io.sparktensor.spark.ml.TensorOrdinalEncoder;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.util.List;
import java.util.Random;
import org.apache.spark.ml.Pipeline;
import org.apache.spark.ml.PipelineModel;
import org.apache.spark.ml.PipelineStage;
import org.apache.spark.serializer.JavaSerializer;
import org.apache.spark.serializer.KryoSerializer;
import org.apache.spark.serializer.Serializer;
import org.apache.spark.serializer.SerializerInstance;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

@Tag("line")
class ModelStorageTest extends SparkSuite {
  /** A store that only the session's settings know of. */
  public static final class Vault extends NamedFileSystem {
    @Override
    public URI getUri() {
      return URI.create("vault:///");
    }
  }

  private String inVault(String name) {
    spark().conf().set("fs.vault.impl", Vault.class.getName());
    spark().conf().set("fs.vault.impl.disable.cache", "true");
    return "vault://" + scratch.resolve(name);
  }

  private SavedModel model(byte[] weights, Preprocessor steps, Dataset<Row> rows) {
    return SavedModel.of(
        Weights.of(Weights.Kind.ONNX, weights, ""),
        steps,
        Tensors.head(rows, 1),
        List.of(rows.columns()),
        List.of());
  }

  @Test
  void aModelIsSavedAndLoadedWithTheSessionsHadoopSettings() throws IOException {
    SavedModel model = model(new byte[] {1}, Preprocessor.none(), spark().range(1).toDF());
    Predictor.save(spark(), model, inVault("model"));
    assertThat(SavedModel.load(scratch.resolve("model")).digest()).isEqualTo(model.digest());
    Predictor loaded = Predictor.load(spark(), inVault("model"));
    assertRefused(() -> loaded.features("a", "b"), "[id: int64[]]");
  }

  @Test
  void stepsOfOverTwentyMillionCharactersAreSavedAndLoaded() throws IOException {
    Dataset<Row> rows =
        spark().range(2100).selectExpr("printf('%04d😀%s', id, repeat('a', 10000)) AS word");
    PipelineModel fitted =
        new Pipeline()
            .setStages(new PipelineStage[] {new TensorOrdinalEncoder().setInputCols("word")})
            .fit(rows);
    // Spark 3.5 writes a pipeline's own files without the session's settings.
    String path = spark().version().startsWith("3") ? scratch + "/p" : inVault("p");
    fitted.save(path);
    PipelineModel loaded = PipelineModel.load(path);
    assertThat(column(loaded.transform(rows.where("id = 2099").coalesce(1)), "word"))
        .containsExactly(2099L);

    SavedModel model = model(new byte[0], PreprocessorModel.chain(loaded).preprocessor(), rows);
    model.save(scratch.resolve("model"));
    assertThat(SavedModel.load(scratch.resolve("model")).digest()).isEqualTo(model.digest());
  }

  @Test
  void weightsOutliveTheirFileAndTravelByEitherSerializer() throws IOException {
    byte[] bytes = new byte[200_001];
    new Random(0).nextBytes(bytes);
    Weights weights = Weights.torchScript(Files.write(scratch.resolve("w"), bytes));
    Files.delete(scratch.resolve("w"));
    ClassTag<Weights> tag = ClassTag$.MODULE$.apply(Weights.class);
    for (Serializer each : List.of(new JavaSerializer(conf()), new KryoSerializer(conf()))) {
      SerializerInstance serializer = each.newInstance();
      assertThat(serializer.deserialize(serializer.serialize(weights, tag), tag).open())
          .hasBinaryContent(bytes);
    }
  }
}
