package io.sparktensor.spark.ml;

import io.sparktensor.TensorException;
import io.sparktensor.internal.preprocess.CategoryEncoder;
import io.sparktensor.internal.preprocess.Encode;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.spark.internal.ml.StepFiles;
import io.sparktensor.spark.internal.ml.StepSchemas;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.ml.Model;
import org.apache.spark.ml.PipelineModel;
import org.apache.spark.ml.Transformer;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.util.DefaultParamsWritable;
import org.apache.spark.ml.util.DefaultParamsWriter;
import org.apache.spark.ml.util.MLReader;
import org.apache.spark.ml.util.MLWriter;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** A fitted preprocessor, or a chain of them that runs in one pass. */
public final class PreprocessorModel extends Model<PreprocessorModel>
    implements DefaultParamsWritable {
  private final String uid;
  private final Param<String> steps;
  private @Nullable Preprocessor preprocessor;

  /** For {@link #read}. */
  public PreprocessorModel(String uid) {
    this.uid = uid;
    this.steps = new Param<>(this, "steps", "the fitted steps, as they are stored");
  }

  PreprocessorModel(String uid, Preprocessor preprocessor) {
    this(uid);
    this.preprocessor = preprocessor;
  }

  public static PreprocessorModel of(Preprocessor preprocessor) {
    return new PreprocessorModel(Stages.uid(PreprocessorModel.class), preprocessor);
  }

  /**
   * Chains fitted stages and {@code PipelineModel}s.
   *
   * @throws TensorException for a stage that is not of this package, since it needs Spark
   */
  public static PreprocessorModel chain(Transformer... stages) {
    Preprocessor all = Preprocessor.none();
    for (Transformer stage : stages) {
      if (stage instanceof TensorTransformer own) {
        all = all.then(own.preprocessor());
      } else if (stage instanceof PreprocessorModel fitted) {
        all = all.then(fitted.preprocessor());
      } else if (stage instanceof PipelineModel pipeline) {
        all = all.then(chain(pipeline.stages()).preprocessor());
      } else {
        throw new TensorException(
            "A %s runs only in Spark, so a server could not run it. Use a stage of io.sparktensor.spark.ml; or leave it out, and apply it to the DataFrame before predicting."
                .formatted(stage.getClass().getName()));
      }
    }
    return of(all);
  }

  public static MLReader<PreprocessorModel> read() {
    return new StepFiles.Reader<>();
  }

  /** Returns its form with no Spark in it. */
  public Preprocessor preprocessor() {
    if (preprocessor == null) {
      preprocessor = Preprocessor.parse(Stages.required(this, steps));
    }
    return preprocessor;
  }

  /** Returns the categories that an encoder's output stands for, as text, by their numbers. */
  public List<String> categories(String output) {
    if (!(coding(output) instanceof Encode encoder)) {
      throw new TensorException(
          "Column \"%s\" is hashed, so its categories are unknown. Ask for its cardinality."
              .formatted(output));
    }
    return encoder.categories();
  }

  /** Returns the rows that an embedding needs for an encoder's output; one-hot, its length. */
  public int cardinality(String output) {
    return coding(output).cardinality();
  }

  private CategoryEncoder coding(String output) {
    Map<String, CategoryEncoder> codings = new LinkedHashMap<>();
    for (PreprocessingStep step : ModelInternals.steps(preprocessor())) {
      CategoryEncoder coding = CategoryEncoder.in(step);
      if (coding != null) {
        codings.put(coding.output(), coding);
      }
    }
    CategoryEncoder found = codings.get(output);
    if (found == null) {
      throw new TensorException(
          "No encoder writes \"%s\". Use one of %s.".formatted(output, codings.keySet()));
    }
    return found;
  }

  public Param<String> steps() {
    return steps;
  }

  @Override
  public String uid() {
    return uid;
  }

  @Override
  public Dataset<Row> transform(Dataset<?> data) {
    return Stages.transform(data.toDF(), preprocessor());
  }

  @Override
  public StructType transformSchema(StructType schema) {
    return StepSchemas.transformSchema(schema, preprocessor());
  }

  @Override
  public PreprocessorModel copy(ParamMap extra) {
    return new PreprocessorModel(uid, preprocessor()).setParent(parent());
  }

  @Override
  public MLWriter write() {
    String json = preprocessor().toJson();
    if (json.length() > StepFiles.MAX_PARAM_LENGTH) {
      return new StepFiles.Writer(new PreprocessorModel(uid), json);
    }
    set(steps, json);
    return new DefaultParamsWriter(this);
  }
}
