package io.sparktensor.spark.ml;

import io.sparktensor.ImageSteps;
import io.sparktensor.Internals;
import io.sparktensor.Interpolation;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.image.ImageProgram;
import io.sparktensor.internal.preprocess.ImageParams;
import io.sparktensor.internal.preprocess.Json;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.preprocess.RunImageSteps;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Preprocessor;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.ml.param.BooleanParam;
import org.apache.spark.ml.param.DoubleArrayParam;
import org.apache.spark.ml.param.IntArrayParam;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.util.DefaultParamsReader;
import org.apache.spark.ml.util.MLReader;

/**
 * Turns image files, or uint8 tensors of {@code [height, width, channels]}, into a network's input.
 * Either give it a loader's {@link ImageSteps}, which it runs without the random ones, or set the
 * other params. Those resize, crop the centre, divide by 255 and normalize, to float32 of {@code
 * [channels, height, width]}.
 */
public final class ImagePreparer extends TensorTransformer {
  private final Param<String> inputCol = new Param<>(this, "inputCol", "the column to read");
  private final Param<String> outputCol =
      new Param<>(this, "outputCol", "the result's name; by default it replaces the input");
  private final IntArrayParam resize =
      new IntArrayParam(this, "resize", "the shorter side, or the height and width");
  private final Param<String> method =
      new Param<>(this, "method", "how to resize; bilinear by default");
  private final IntArrayParam crop =
      new IntArrayParam(this, "crop", "the height and width of the centre to keep");
  private final DoubleArrayParam mean =
      new DoubleArrayParam(
          this,
          "mean",
          "what is subtracted from each channel, and so their number; three zeros by default");
  private final DoubleArrayParam std =
      new DoubleArrayParam(this, "std", "what divides each channel; ones by default");

  private final BooleanParam upright =
      new BooleanParam(this, "upright", "whether the EXIF orientation is applied; true by default");
  private final Param<String> steps =
      new Param<>(this, "steps", "image steps as they are stored, in place of the other params");

  /** Creates a stage with a random uid. */
  public ImagePreparer() {
    this(Stages.uid(ImagePreparer.class));
  }

  /** Creates a stage with this uid, as Spark does to load or copy one. */
  public ImagePreparer(String uid) {
    super(uid);
  }

  /** Returns the reader that loads a saved stage. */
  public static MLReader<ImagePreparer> read() {
    return new DefaultParamsReader<>();
  }

  /** Returns the param that {@link #setInputCol} sets. */
  public Param<String> inputCol() {
    return inputCol;
  }

  /** Sets the column to read. */
  public ImagePreparer setInputCol(String value) {
    set(inputCol, value);
    return this;
  }

  /** Returns the param that {@link #setOutputCol} sets. */
  public Param<String> outputCol() {
    return outputCol;
  }

  /** Sets the result's name; by default it replaces the input. */
  public ImagePreparer setOutputCol(String value) {
    set(outputCol, value);
    return this;
  }

  /** Returns the param that {@link #setResize} sets. */
  public IntArrayParam resize() {
    return resize;
  }

  /** Sets the size to resize to, in pixels: the shorter side, or the height and width. */
  public ImagePreparer setResize(int... value) {
    set(resize, value);
    return this;
  }

  /** Returns the param that {@link #setMethod} sets. */
  public Param<String> method() {
    return method;
  }

  /** Sets how to resize; bilinear by default. */
  public ImagePreparer setMethod(Interpolation value) {
    set(method, value.toString());
    return this;
  }

  /** Returns the param that {@link #setCrop} sets. */
  public IntArrayParam crop() {
    return crop;
  }

  /** Sets the height and width of the centre to keep. */
  public ImagePreparer setCrop(int... value) {
    set(crop, value);
    return this;
  }

  /** Returns the param that {@link #setMean} sets. */
  public DoubleArrayParam mean() {
    return mean;
  }

  /** Sets what is subtracted from each channel, and so their number; three zeros by default. */
  public ImagePreparer setMean(double... value) {
    set(mean, value);
    return this;
  }

  /** Returns the param that {@link #setStd} sets. */
  public DoubleArrayParam std() {
    return std;
  }

  /** Sets what divides each channel; ones by default. */
  public ImagePreparer setStd(double... value) {
    set(std, value);
    return this;
  }

  /** Returns the param that {@link #setUpright} sets. */
  public BooleanParam upright() {
    return upright;
  }

  /** With false, the EXIF orientation is not applied, as a model trained with Pillow expects. */
  public ImagePreparer setUpright(boolean value) {
    set(upright, value);
    return this;
  }

  /** Returns the param that {@link #setSteps} sets. */
  public Param<String> steps() {
    return steps;
  }

  /**
   * Sets a loader's steps, in place of the other params. It runs {@link ImageSteps#withoutRandom},
   * and refuses a function that is left in those.
   */
  public ImagePreparer setSteps(ImageSteps value) {
    set(steps, Json.write(Internals.program(value).stored()));
    return this;
  }

  @Override
  public Preprocessor preprocessor() {
    String input = Stages.required(this, inputCol);
    String output = Stages.value(this, outputCol, input);
    return ModelInternals.preprocessor(
        List.of(isDefined(steps) ? bySteps(input, output) : byParams(input, output)));
  }

  private PreprocessingStep bySteps(String input, String output) {
    for (Param<?> other : List.of(resize, method, crop, mean, std, upright)) {
      if (isDefined(other)) {
        throw new TensorException(
            "This ImagePreparer has both steps and %s. Put that into the steps."
                .formatted(other.name()));
      }
    }
    return new RunImageSteps(
        input, output, Json.read("The steps", getOrDefault(steps), ImageProgram.class));
  }

  private PreprocessingStep byParams(String input, String output) {
    double[] shift = Stages.value(this, mean, new double[3]);
    double[] ones = Arrays.stream(shift).map(each -> 1).toArray();
    return new ImageParams(
            input,
            output,
            Arrays.stream(Stages.value(this, resize, new int[0])).boxed().toList(),
            Checks.choice(
                "The method", Stages.value(this, method, "bilinear"), Interpolation.class),
            Arrays.stream(Stages.value(this, crop, new int[0])).boxed().toList(),
            Arrays.stream(shift).boxed().toList(),
            Arrays.stream(Stages.value(this, std, ones)).boxed().toList())
        .toStep((Boolean) Stages.value(this, upright, true));
  }
}
