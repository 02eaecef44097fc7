package io.sparktensor.spark.ml;

import io.sparktensor.TensorException;
import io.sparktensor.internal.preprocess.CategoryEncoder;
import io.sparktensor.internal.preprocess.Encode;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.ml.ScalerStatistics;
import io.sparktensor.spark.internal.ml.ModelFiles;
import io.sparktensor.spark.internal.ml.StepSchemas;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.ml.Model;
import org.apache.spark.ml.PipelineModel;
import org.apache.spark.ml.Transformer;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.param.ParamMap;
import org.apache.spark.ml.util.DefaultParamsReader;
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
  /**
   * Longer steps are saved in {@link #STEPS_FILE}. As a param, they would pass through a task of
   * limited size and a JSON parser that takes 20 million characters.
   */
  private static final int MAX_PARAM_LENGTH = 1_000_000;

  private static final String STEPS_FILE = "data/steps.json";

  private final String uid;
  private final Param<String> steps;
  private @Nullable Preprocessor preprocessor;

  /** Creates an empty model with this uid, for Spark to load a saved one into. */
  public PreprocessorModel(String uid) {
    this.uid = uid;
    this.steps = new Param<>(this, "steps", "the fitted steps, as they are stored");
  }

  PreprocessorModel(String uid, Preprocessor preprocessor) {
    this(uid);
    this.preprocessor = preprocessor;
  }

  /** Wraps a preprocessor as a Spark ML stage. */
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

  /** Returns the reader that loads a saved stage. */
  public static MLReader<PreprocessorModel> read() {
    return new DefaultParamsReader<PreprocessorModel>() {
      @Override
      public PreprocessorModel load(String path) {
        PreprocessorModel model = super.load(path);
        if (!model.isSet(model.steps)) {
          model.set(model.steps, ModelFiles.readText(sparkSession(), path, STEPS_FILE));
        }
        return model;
      }
    };
  }

  /** Returns the fitted steps in a form that runs without Spark. */
  public Preprocessor preprocessor() {
    if (preprocessor == null) {
      preprocessor = Preprocessor.parse(Stages.required(this, steps));
    }
    return preprocessor;
  }

  /**
   * Returns the categories of the encoder that writes the column {@code output}, as text. A
   * category's position in the list is its number.
   */
  public List<String> categories(String output) {
    if (!(encoderOf(output) instanceof Encode encoder)) {
      throw new TensorException(
          "Column \"%s\" is hashed, so its categories are unknown. Ask for its cardinality."
              .formatted(output));
    }
    return encoder.categories();
  }

  /**
   * Returns how many ids the encoder of the column {@code output} can give, which is the rows that
   * an embedding needs. For a one-hot encoder, returns the length of its tensors.
   */
  public int cardinality(String output) {
    return encoderOf(output).cardinality();
  }

  /** Returns the statistics of the last fitted scaler that writes the column {@code output}. */
  public ScalerStatistics statistics(String output) {
    return preprocessor().statistics(output);
  }

  /** Returns a stage that maps a column of predictions back. See {@link Preprocessor#inverse}. */
  public PreprocessorModel inverse(String output, String target) {
    return of(preprocessor().inverse(output, target));
  }

  private CategoryEncoder encoderOf(String output) {
    Map<String, CategoryEncoder> encoders = new LinkedHashMap<>();
    for (PreprocessingStep step : ModelInternals.steps(preprocessor())) {
      CategoryEncoder encoder = CategoryEncoder.in(step);
      if (encoder != null) {
        encoders.put(encoder.output(), encoder);
      }
    }
    CategoryEncoder found = encoders.get(output);
    if (found == null) {
      throw new TensorException(
          "No encoder writes \"%s\". Use one of %s.".formatted(output, encoders.keySet()));
    }
    return found;
  }

  /** Returns the param that holds the fitted steps as JSON in a saved model. */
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
    if (json.length() <= MAX_PARAM_LENGTH) {
      set(steps, json);
      return new DefaultParamsWriter(this);
    }
    return new DefaultParamsWriter(new PreprocessorModel(uid)) {
      @Override
      public void saveImpl(String path) {
        ModelFiles.writeText(sparkSession(), path, STEPS_FILE, json);
        super.saveImpl(path);
      }
    };
  }
}
