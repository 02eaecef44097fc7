package io.sparktensor.internal.image;

import io.sparktensor.DType;
import io.sparktensor.ImageMode;
import io.sparktensor.Interpolation;
import io.sparktensor.TensorException;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/**
 * The settings that a public {@code ImageSteps} wraps. Its JSON is their stored form.
 *
 * @param reducingGap 0 to decode every JPEG in full
 * @param mean one for each channel, or none
 */
public record ImageProgram(
    ImageMode mode,
    boolean upright,
    double reducingGap,
    List<GeometryStep> moves,
    List<Double> mean,
    List<Double> std,
    DType dtype,
    boolean channelsLast)
    implements Serializable {
  /** Refuses parts that do not fit each other. */
  public ImageProgram checked() {
    if (mode == ImageMode.UNCHANGED) {
      throw new TensorException(
          "With the mode unchanged, images would differ in their channels. Name a mode.");
    }
    if (!mean.isEmpty()
        && (mean.size() != channels()
            || std.size() != channels()
            || !mean.stream().allMatch(Double::isFinite)
            || !std.stream().allMatch(each -> each > 0))) {
      throw new TensorException(
          "The mean is %s and the std %s. Give one of each for the %d channels of the mode %s, with a std above 0."
              .formatted(mean, std, channels(), mode));
    }
    if (dtype == DType.UINT8 ? !mean.isEmpty() : !dtype.isFloating() || dtype == DType.FLOAT64) {
      throw new TensorException(
          "These images cannot be %s. Use float32, float16 or bfloat16, or uint8 with no normalizing."
              .formatted(dtype));
    }
    if (mode == ImageMode.INDEX && moves.stream().anyMatch(ImageProgram::blends)) {
      throw new TensorException("Indices have no values between them. Resize by nearest.");
    }
    return this;
  }

  public int channels() {
    return Pixels.channels(mode).orElseThrow();
  }

  /** Returns the height and width of every result; nothing if those depend on the image. */
  public List<Integer> size() {
    return sizeAfter(moves);
  }

  static List<Integer> sizeAfter(List<GeometryStep> steps) {
    List<Integer> known = List.of();
    for (GeometryStep step : steps) {
      if (step instanceof GeometryStep.Resize resize) {
        if (resize.size().size() == 2) {
          known = resize.size();
        } else if (!known.isEmpty()) {
          known = resize.of(known.get(0), known.get(1));
        }
      } else if (step instanceof GeometryStep.CenterCrop crop) {
        known = crop.size();
      } else if (step instanceof GeometryStep.RandomCrop crop) {
        known = crop.size();
      } else if (step instanceof GeometryStep.RandomResizedCrop crop) {
        known = crop.size();
      }
    }
    return known;
  }

  public int[] shape(List<Integer> size) {
    return channelsLast
        ? new int[] {size.get(0), size.get(1), channels()}
        : new int[] {channels(), size.get(0), size.get(1)};
  }

  /** Returns the float that a level from 0 to 255 becomes. */
  public double normalized(int channel, int level) {
    return mean.isEmpty() ? level / 255.0 : (level / 255.0 - mean.get(channel)) / std.get(channel);
  }

  public ImageProgram withoutRandom() {
    List<GeometryStep> fixed = new ArrayList<>();
    for (GeometryStep step : moves) {
      if (step instanceof GeometryStep.RandomResizedCrop crop) {
        fixed.add(
            new GeometryStep.Resize(List.of(Collections.max(crop.size()) * 8 / 7), crop.method()));
        fixed.add(new GeometryStep.CenterCrop(crop.size()));
      } else if (step instanceof GeometryStep.RandomCrop crop) {
        fixed.add(new GeometryStep.CenterCrop(crop.size()));
      } else if (!(step instanceof GeometryStep.RandomFlip) && !isRandomFunction(step)) {
        fixed.add(step);
      }
    }
    return withMoves(List.copyOf(fixed));
  }

  /** Returns what an image preparer stores, which has no function. */
  public ImageProgram stored() {
    List<GeometryStep> kept = moves.stream().filter(step -> !isRandomFunction(step)).toList();
    if (kept.stream().anyMatch(GeometryStep.Lambda.class::isInstance)) {
      throw new TensorException(
          "An ImagePreparer is stored as data, and cannot hold a function that is not random. Call it in a batch UDF, between an ImagePreparer for the steps before it and one for those after.");
    }
    return withMoves(kept);
  }

  private ImageProgram withMoves(List<GeometryStep> others) {
    return new ImageProgram(mode, upright, reducingGap, others, mean, std, dtype, channelsLast);
  }

  private static boolean isRandomFunction(GeometryStep step) {
    return step instanceof GeometryStep.Lambda lambda && lambda.random();
  }

  private static boolean blends(GeometryStep step) {
    return (step instanceof GeometryStep.Resize resize && resize.method() != Interpolation.NEAREST)
        || (step instanceof GeometryStep.RandomResizedCrop crop
            && crop.method() != Interpolation.NEAREST);
  }
}
