package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.expr;
import static org.apache.spark.sql.functions.lit;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Images;
import io.sparktensor.Interpolation;
import io.sparktensor.Tensor;
import io.sparktensor.TensorFunction;
import io.sparktensor.TensorKind;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.spark.TensorMapper;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.ml.BatchMapper;
import io.sparktensor.spark.ml.Concatenator;
import io.sparktensor.spark.ml.ImagePreparer;
import io.sparktensor.spark.ml.PreprocessorModel;
import io.sparktensor.spark.ml.TensorImputer;
import io.sparktensor.spark.ml.TensorMinMaxScaler;
import io.sparktensor.spark.ml.TensorNormalizer;
import io.sparktensor.spark.ml.TensorOneHotEncoder;
import io.sparktensor.spark.ml.TensorOrdinalEncoder;
import io.sparktensor.spark.ml.TensorStandardScaler;
import java.io.IOException;
import java.nio.file.Files;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.ml.Pipeline;
import org.apache.spark.ml.PipelineModel;
import org.apache.spark.ml.PipelineStage;
import org.apache.spark.ml.feature.Tokenizer;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.junit.jupiter.api.Test;

class PreprocessorsTest extends SparkSuite {
  public static final class AddsTwice implements TensorFunction<Batch, Batch> {
    @Override
    public Batch apply(Batch batch) {
      return batch.with("twice", batch.tensor("n").multiply(2));
    }
  }

  private Dataset<Row> rows() {
    return spark()
        .sql(
            """
            SELECT id, n, word, list, tensor(list, array(1, 2)) AS t FROM VALUES
              (0L, 1, 'b', array(1D, 10D)), (1L, NULL, 'a', array(3D, 10D)),
              (2L, 10, NULL, array(double('NaN'), 10D)), (3L, 1, 'b', NULL) AS v(id, n, word, list)
            """)
        .repartition(7);
  }

  private static Tensor floats(float... values) {
    return Tensor.of(values);
  }

  @Test
  void scalersFitEachElementInOnePassAndKeepNulls() {
    var reads = spark().sparkContext().longAccumulator();
    Dataset<Row> counted =
        TensorMapper.of(rows())
            .schema(rows().schema().asNullable())
            .mapBatches(
                batch -> {
                  reads.add(batch.rows());
                  return batch;
                });
    Dataset<Row> scaled =
        new TensorStandardScaler()
            .setInputCols("t", "id")
            .setOutputCols("t", "z")
            .fit(counted)
            .transform(rows());
    assertThat(reads.sum()).isEqualTo(4);
    assertThat(hinted(scaled, "t")).isEqualTo("fixed float32[1,2]");
    assertThat(column(scaled, "t"))
        .containsExactly(
            floats(-1, 0).reshape(1, 2),
            floats(1, 0).reshape(1, 2),
            floats(Float.NaN, 0).reshape(1, 2),
            null);
    assertThat(column(scaled, "z").get(3)).isEqualTo((float) (1.5 / Math.sqrt(1.25)));
    assertThat(
            column(
                new TensorMinMaxScaler()
                    .setInputCols("n")
                    .setDtype(DType.FLOAT64)
                    .fit(rows())
                    .transform(rows()),
                "n"))
        .containsExactly(0.0, null, 1.0, 0.0);
  }

  @Test
  void roundingNoiseIsScaledAsAConstantAndSmallDifferencesAreNot() {
    Dataset<Row> rows =
        spark()
            .sql(
                """
                SELECT id, if(id = 1, 0.1D + 0.2D, 0.3D) AS near, near * 1e30 AS large,
                  float(if(id = 1, 0.70000005, 0.7)) AS single, tensor(array(near, 5D)) AS t,
                  id % 2 * 1e-30 AS tiny, 1 + id % 2 * 1e-12 AS close, 4000000000000000 + id % 2 AS whole
                FROM range(4)
                """);
    String[] names = {"near", "large", "single", "t", "tiny", "close", "whole"};
    for (PreprocessorModel fitted :
        List.of(
            new TensorStandardScaler().setInputCols(names).fit(rows),
            new TensorMinMaxScaler().setInputCols(names).fit(rows))) {
      List<Row> scaled =
          PreprocessorModel.of(Preprocessor.parse(fitted.preprocessor().toJson()))
              .transform(rows)
              .drop("id")
              .collectAsList();
      for (Row row : scaled) {
        assertThat(List.of(row.get(0), row.get(1), row.get(2), row.get(3)))
            .containsExactly(0f, 0f, 0f, floats(0, 0));
      }
      for (int i = 4; i < names.length; i++) {
        assertThat(scaled.get(1).getFloat(i) - scaled.get(0).getFloat(i)).isGreaterThan(0.9f);
      }
      assertThat(column(fitted.transform(rows.withColumn("near", lit(2.3))), "near"))
          .containsOnly(2f);
    }
  }

  @Test
  void channelsAreScaledAcrossRaggedRows() {
    Dataset<Row> images =
        table(
            "x",
            TensorKind.RAGGED,
            longs(0, 100).reshape(1, 2),
            longs(2, 300, 4, 500).reshape(2, 2));
    assertThat(
            column(
                new TensorMinMaxScaler()
                    .setInputCols("x")
                    .setAxis(-1)
                    .fit(images)
                    .transform(images),
                "x"))
        .containsExactly(floats(0, 0).reshape(1, 2), floats(0.5f, 0.5f, 1, 1).reshape(2, 2));
    assertRefused(
        () -> new TensorMinMaxScaler().setInputCols("x").fit(images), "\"x\"", "[2,2]", "[1,2]");
    TensorNormalizer byRow =
        new TensorNormalizer().setInputCol("x").setMean(2, 4).setStd(1, 2).setAxis(0);
    assertThat(column(byRow.transform(images.where("id = 1")), "x"))
        .containsExactly(floats(0, 298, 0, 248).reshape(2, 2));
    assertRefused(() -> byRow.transform(images).collect(), "2 channels on axis 0");
  }

  @Test
  void imputersAndEncodersFollowTheirStrategies() {
    Dataset<Row> means =
        new TensorImputer().setInputCols("n", "list").fit(rows()).transform(rows());
    assertThat(column(means, "n")).containsExactly(1.0, 4.0, 10.0, 1.0);
    assertThat(column(means, "list").subList(2, 4)).containsOnly(Tensor.of(new double[] {2, 10}));
    Dataset<Row> modes =
        new TensorImputer()
            .setInputCols("n", "word")
            .setStrategy("most_frequent")
            .fit(rows())
            .transform(rows());
    assertThat(modes.where("id IN (1, 2)").orderBy("id").select("n", "word").collectAsList())
        .containsExactly(RowFactory.create(1, "a"), RowFactory.create(10, "b"));
    TensorImputer half =
        new TensorImputer().setInputCols("n").setStrategy("constant").setFillValue("0.5");
    assertRefused(() -> half.fit(rows()), "\"n\"", "int32 cannot hold 0.5");
    TensorImputer zero = new TensorImputer().setInputCols("n").setFillValue("0");
    assertThat(column(zero.fit(rows()).transform(rows()), "n")).containsExactly(1, 0, 10, 1);
    assertRefused(() -> zero.setStrategy("mean").fit(rows()), "mean takes no fillValue");

    assertThat(
            column(
                new TensorOneHotEncoder()
                    .setInputCols("word")
                    .setKeepUnknown(true)
                    .fit(rows())
                    .transform(rows()),
                "word"))
        .containsExactly(floats(0, 1), floats(1, 0), floats(0, 0), floats(0, 1));
    PreprocessorModel ordinal =
        new TensorOrdinalEncoder()
            .setInputCols("n")
            .fit(rows().union(rows().withColumn("n", lit(9))));
    assertThat(ordinal.preprocessor().apply(Batch.of("n", longs(10, 9, 1))).tensor("n"))
        .isEqualTo(longs(2, 1, 0));
    assertRefused(() -> ordinal.transform(rows()).collect(), "\"n\" has a null", "keepUnknown");
  }

  @Test
  void aCategoryIsNeverUnknownBecauseOfItsType() {
    PreprocessorModel fitted =
        new TensorOrdinalEncoder().setInputCols("n").setKeepUnknown(true).fit(rows());
    assertThat(
            column(fitted.transform(rows().withColumn("n", expr("cast(n AS decimal(9, 3))"))), "n"))
        .containsExactly(0L, 2L, 1L, 0L);
    for (String type : List.of("string", "boolean")) {
      assertRefused(
          () -> fitted.transform(rows().withColumn("n", col("n").cast(type))),
          "\"n\" holds " + type,
          "fitted on numbers");
    }
    assertRefused(
        () -> fitted.preprocessor().apply(Batch.empty().withValues("n", List.of("1"))),
        "fitted on numbers");
  }

  @Test
  void aConcatenatorFittedWithALabelWorksWithoutIt() {
    Dataset<Row> whole = rows().where("id = 0").withColumnRenamed("word", "label");
    PreprocessorModel fitted = new Concatenator().setExclude("label").fit(whole);
    Tensor features = floats(0, 1, 1, 10, 1, 10);
    assertThat(fitted.transform(whole).select("label", "features").first())
        .isEqualTo(RowFactory.create("b", features));
    Batch served = Tensors.head(whole.drop("label"), 1);
    assertThat(
            Preprocessor.parse(fitted.preprocessor().toJson())
                .apply(served)
                .tensor("features")
                .get(0))
        .isEqualTo(features);
    assertRefused(() -> fitted.transform(whole.drop("n")), "no column \"n\"");
    assertRefused(
        () -> fitted.transform(whole.withColumn("list", expr("array(1D)"))).collect(),
        "1 elements",
        "had 2");
    assertRefused(() -> new Concatenator().fit(whole), "\"label\" holds no numbers");
    Dataset<Row> ids = spark().range(16_777_215, 16_777_218).toDF("user id");
    assertRefused(() -> new Concatenator().fit(ids), "\"user id\" has 16777217", "dtype");
    assertThat(new Concatenator().setDtype(DType.FLOAT32).fit(ids).transform(ids).count())
        .isEqualTo(3);
  }

  @Test
  void imagesArePreparedAlikeFromFilesAndTensors() {
    Tensor image = Tensor.of(IntStream.range(0, 6 * 8 * 3).toArray(), 6, 8, 3).cast(DType.UINT8);
    Dataset<Row> both =
        table("x", TensorKind.RAGGED, image, null)
            .selectExpr("*", "tensor_encode_image(x) AS file");
    Tensor crop = Images.crop(Images.resize(image, 3), 2, 2);
    for (String input : List.of("x", "file")) {
      ImagePreparer preparer =
          new ImagePreparer()
              .setInputCol(input)
              .setResize(3)
              .setCrop(2, 2)
              .setMean(0, 0, 0.5)
              .setStd(1, 1, 2);
      List<Object> prepared = column(preparer.transform(both), input);
      Tensor first = (Tensor) prepared.get(0);
      assertThat(preparer.preprocessor().apply(Tensors.head(both, 1)).tensor(input).get(0))
          .isEqualTo(first);
      assertThat(first.shape()).containsExactly(3, 2, 2);
      assertThat(first.getDouble(2, 0, 1))
          .isCloseTo((crop.getDouble(0, 1, 2) / 255 - 0.5) / 2, within(1e-7));
      assertThat(prepared.get(1)).isNull();
    }
    assertRefused(
        () -> new ImagePreparer().setInputCol("x").setResize(3).preprocessor(), "no one size");
  }

  @Test
  void aFolderOfImagesIsReadAndPrepared() throws IOException {
    Tensor image = Tensor.of(new int[] {0, 0, 0, 255}, 2, 2, 1).cast(DType.UINT8);
    Files.write(
        Files.createDirectories(scratch.resolve("pets/cat")).resolve("a.png"),
        Images.encodePng(image));
    Dataset<Row> prepared =
        new ImagePreparer()
            .setInputCol("image")
            .setResize(1, 1)
            .setMethod(Interpolation.NEAREST)
            .setUpright(false)
            .setMean(0)
            .setStd(1)
            .transform(Tensors.readImages(spark(), scratch + "/pets"));
    assertThat(column(prepared, "class")).containsExactly("cat");
    assertThat(column(prepared, "image")).containsExactly(Tensor.full(DType.FLOAT32, 1, 1, 1, 1));
  }

  @Test
  void aPipelineSavesAndLoadsBeforeAndAfterFitting() throws IOException {
    new Pipeline()
        .setStages(
            new PipelineStage[] {
              new TensorImputer().setInputCols("n", "t"),
              new BatchMapper().setFunctionClass(AddsTwice.class),
              new TensorStandardScaler().setInputCols("twice"),
              new TensorNormalizer().setInputCol("t").setMean(1).setStd(2),
              new Concatenator().setInclude("twice", "t").setDtype(DType.FLOAT16)
            })
        .save(scratch + "/pipeline");
    PipelineModel fitted = Pipeline.load(scratch + "/pipeline").fit(rows());
    fitted.save(scratch + "/fitted");
    List<Object> features = column(fitted.transform(rows()), "features");
    assertThat(features.get(1)).isEqualTo(floats(0, 1, 4.5f).cast(DType.FLOAT16));
    PreprocessorModel chain = PreprocessorModel.chain(PipelineModel.load(scratch + "/fitted"));
    assertThat(column(chain.transform(rows()), "features")).isEqualTo(features);
    assertThat(
            chain.preprocessor().apply(Tensors.head(rows().orderBy("id"), 9)).tensors("features"))
        .isEqualTo(features);
  }

  @Test
  void whatAServerCouldNotRunWorksInSparkAndIsNotSaved() {
    BatchMapper lambda =
        new BatchMapper()
            .setFunction(batch -> batch.with("one", Tensor.full(DType.INT8, 1, batch.rows())));
    assertThat(column(lambda.transform(rows()), "one")).containsOnly((byte) 1);
    assertRefused(lambda::write, "lambda", "public class");
    assertRefused(() -> PreprocessorModel.chain(lambda).preprocessor().toJson(), "lambda");
    assertRefused(() -> PreprocessorModel.chain(new Tokenizer()), "Tokenizer", "before predicting");
  }
}
