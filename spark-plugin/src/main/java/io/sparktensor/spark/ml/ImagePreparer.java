package io.sparktensor.spark.ml;

import io.sparktensor.Interpolation;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.prep.PrepareImage;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.ml.internal.Steps;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.ml.param.DoubleArrayParam;
import org.apache.spark.ml.param.IntArrayParam;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.util.DefaultParamsReader;
import org.apache.spark.ml.util.MLReader;

/**
 * Turns JPEG or PNG files, or uint8 tensors of {@code [height, width, channels]}, into float32 of
 * {@code [channels, height, width]}: resizes, crops the centre, divides by 255 and normalizes.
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

  public ImagePreparer() {
    this(Stages.uid(ImagePreparer.class));
  }

  public ImagePreparer(String uid) {
    super(uid);
  }

  public static MLReader<ImagePreparer> read() {
    return new DefaultParamsReader<>();
  }

  public Param<String> inputCol() {
    return inputCol;
  }

  /** Sets the column to read. */
  public ImagePreparer setInputCol(String value) {
    set(inputCol, value);
    return this;
  }

  public Param<String> outputCol() {
    return outputCol;
  }

  /** Sets the result's name; by default it replaces the input. */
  public ImagePreparer setOutputCol(String value) {
    set(outputCol, value);
    return this;
  }

  public IntArrayParam resize() {
    return resize;
  }

  /** Sets the shorter side, or the height and width. */
  public ImagePreparer setResize(int... value) {
    set(resize, value);
    return this;
  }

  public Param<String> method() {
    return method;
  }

  /** Sets how to resize; bilinear by default. */
  public ImagePreparer setMethod(Interpolation value) {
    set(method, value.toString());
    return this;
  }

  public IntArrayParam crop() {
    return crop;
  }

  /** Sets the height and width of the centre to keep. */
  public ImagePreparer setCrop(int... value) {
    set(crop, value);
    return this;
  }

  public DoubleArrayParam mean() {
    return mean;
  }

  /** Sets what is subtracted from each channel, and so their number; three zeros by default. */
  public ImagePreparer setMean(double... value) {
    set(mean, value);
    return this;
  }

  public DoubleArrayParam std() {
    return std;
  }

  /** Sets what divides each channel; ones by default. */
  public ImagePreparer setStd(double... value) {
    set(std, value);
    return this;
  }

  @Override
  public Preprocessor preprocessor() {
    String input = Stages.required(this, inputCol);
    double[] shift = Stages.value(this, mean, new double[3]);
    double[] ones = Arrays.stream(shift).map(each -> 1).toArray();
    return Steps.preprocessor(
        List.of(
            new PrepareImage(
                input,
                Stages.value(this, outputCol, input),
                Arrays.stream(Stages.value(this, resize, new int[0])).boxed().toList(),
                Checks.choice(
                    "The method", Stages.value(this, method, "bilinear"), Interpolation.class),
                Arrays.stream(Stages.value(this, crop, new int[0])).boxed().toList(),
                Arrays.stream(shift).boxed().toList(),
                Arrays.stream(Stages.value(this, std, ones)).boxed().toList())));
  }
}
