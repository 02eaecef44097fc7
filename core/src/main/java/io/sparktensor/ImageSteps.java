package io.sparktensor;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.image.GeometryStep;
import io.sparktensor.internal.image.ImageProgram;
import java.io.Serial;
import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The steps that turn image files, or uint8 {@code [height, width, channels]} tensors, into a
 * batch. A loader's {@code images} option and an {@code ImagePreparer} take them. Each method
 * returns a changed copy.
 *
 * <p>Resizes, crops and functions run in the order given. The result is uint8 of {@code [channels,
 * height, width]}, unless {@link #normalize}, {@link #dtype} or {@link #channelsLast} changes that.
 * All images of a column must come out in one size.
 */
@DefaultSerializer(JavaSerializer.class)
public final class ImageSteps implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  // Set only on a fresh copy, in with().
  private ImageMode mode = ImageMode.RGB;
  private boolean upright = true;
  private double reducingGap;
  private List<GeometryStep> moves = List.of();
  private List<Double> mean = List.of();
  private List<Double> std = List.of();
  private @Nullable DType dtype;
  private boolean channelsLast;
  ImageProgram program = program();

  private ImageSteps() {}

  /** Starts with decoding to RGB, turned upright. */
  public static ImageSteps decode() {
    return new ImageSteps();
  }

  /** Starts with decoding to the channels of {@code mode}, which cannot be {@code UNCHANGED}. */
  public static ImageSteps decode(ImageMode mode) {
    return decode().with(next -> next.mode = mode);
  }

  /** Sets whether the EXIF orientation is applied, which it is by default. */
  public ImageSteps upright(boolean turn) {
    return with(next -> next.upright = turn);
  }

  /**
   * Lets libjpeg-turbo decode a JPEG faster, at 1/2, 1/4 or 1/8 of its size, as long as that stays
   * at least {@code gap} times the size that it is then resized to. By default, it is decoded in
   * full.
   */
  public ImageSteps reducingGap(double gap) {
    if (!(gap >= 1)) {
      throw new TensorException("A gap of " + gap + " would lose detail. Give 1 or more.");
    }
    return with(next -> next.reducingGap = gap);
  }

  /** Resizes bilinearly so that the shorter side has this length, and keeps the proportions. */
  public ImageSteps resize(int shorterSide) {
    return resize(shorterSide, Interpolation.BILINEAR);
  }

  /** Resizes by {@code method} so that the shorter side has this length. */
  public ImageSteps resize(int shorterSide, Interpolation method) {
    return then(new GeometryStep.Resize(List.of(shorterSide), method));
  }

  /** Resizes bilinearly, with antialiasing, to this size in pixels. */
  public ImageSteps resize(int height, int width) {
    return resize(height, width, Interpolation.BILINEAR);
  }

  /** Resizes by {@code method} to this size in pixels. */
  public ImageSteps resize(int height, int width, Interpolation method) {
    return then(new GeometryStep.Resize(List.of(height, width), method));
  }

  /** Crops the centre to this size in pixels. An image that is too small is an error. */
  public ImageSteps centerCrop(int height, int width) {
    return then(new GeometryStep.CenterCrop(List.of(height, width)));
  }

  /** Crops at a random place to this size in pixels. An image that is too small is an error. */
  public ImageSteps randomCrop(int height, int width) {
    return then(new GeometryStep.RandomCrop(List.of(height, width)));
  }

  /**
   * Crops 8% to all of the area, at a width over height from 3/4 to 4/3, and resizes bilinearly.
   */
  public ImageSteps randomResizedCrop(int height, int width) {
    return randomResizedCrop(height, width, 0.08, 1, 3.0 / 4, 4.0 / 3, Interpolation.BILINEAR);
  }

  /**
   * Crops a random share of the area, from {@code leastScale} to {@code mostScale}, with a width
   * over height from {@code leastRatio} to {@code mostRatio}, and resizes it by {@code method}.
   */
  public ImageSteps randomResizedCrop(
      int height,
      int width,
      double leastScale,
      double mostScale,
      double leastRatio,
      double mostRatio,
      Interpolation method) {
    return then(
        new GeometryStep.RandomResizedCrop(
            List.of(height, width),
            List.of(leastScale, mostScale),
            List.of(leastRatio, mostRatio),
            method));
  }

  /** Swaps left and right, half of the time. */
  public ImageSteps randomFlip() {
    return randomFlip(0.5);
  }

  /** Swaps left and right with this probability, after all resizes and crops. */
  public ImageSteps randomFlip(double probability) {
    return then(new GeometryStep.RandomFlip(probability));
  }

  /** Calls a function that augments each image, and that {@link #withoutRandom} leaves out. */
  public ImageSteps lambda(ImageFunction function) {
    return lambda(function, true);
  }

  /**
   * Calls a function on each image, before it is normalized. Where earlier steps have fixed the
   * height and width, it must keep those, unless a later step fixes them again.
   *
   * @param random false for one that validation needs too. An {@code ImagePreparer} refuses that.
   */
  public ImageSteps lambda(ImageFunction function, boolean random) {
    if (!mean.isEmpty() || dtype != null || channelsLast) {
      throw new TensorException(
          "A function is out of place. Give it before normalize, dtype and channelsLast. A function of the normalized image goes into a transform.");
    }
    GeometryStep.Lambda.Call call =
        (image, generator) -> {
          Tensor result = function.apply(new Tensor(image), generator);
          return result == null ? null : result.view;
        };
    return then(new GeometryStep.Lambda(call, random));
  }

  /** Computes {@code (x / 255 - mean) / std} for each channel, by default as float32. */
  public ImageSteps normalize(double[] mean, double[] std) {
    Checks.atLeast("The number of means", mean.length, 1);
    return with(
        next -> {
          next.mean = Arrays.stream(mean).boxed().toList();
          next.std = Arrays.stream(std).boxed().toList();
        });
  }

  /** Sets the dtype: uint8, float32, float16 or bfloat16. Floats are divided by 255. */
  public ImageSteps dtype(DType result) {
    return with(next -> next.dtype = result);
  }

  /** Puts the channels on the last axis: {@code [height, width, channels]}. */
  public ImageSteps channelsLast() {
    return with(next -> next.channelsLast = true);
  }

  /**
   * Returns the steps for validation and serving. Flips and random functions are left out, and a
   * random crop becomes a centre crop. A random resized crop becomes a resize to 8/7 of its longer
   * side and a centre crop, such as 256 and then 224.
   */
  public ImageSteps withoutRandom() {
    return with(next -> next.moves = program.withoutRandom().moves());
  }

  @Override
  public String toString() {
    return program.toString();
  }

  private ImageProgram program() {
    DType result = dtype != null ? dtype : mean.isEmpty() ? DType.UINT8 : DType.FLOAT32;
    return new ImageProgram(mode, upright, reducingGap, moves, mean, std, result, channelsLast);
  }

  private ImageSteps then(GeometryStep step) {
    return with(next -> next.moves = Stream.concat(moves.stream(), Stream.of(step)).toList());
  }

  private ImageSteps with(Consumer<ImageSteps> change) {
    ImageSteps next = new ImageSteps();
    next.mode = mode;
    next.upright = upright;
    next.reducingGap = reducingGap;
    next.moves = moves;
    next.mean = mean;
    next.std = std;
    next.dtype = dtype;
    next.channelsLast = channelsLast;
    change.accept(next);
    next.program = next.program().checked();
    return next;
  }
}
