package io.sparktensor.internal.preprocess;

import io.sparktensor.DType;
import io.sparktensor.ImageMode;
import io.sparktensor.Interpolation;
import io.sparktensor.TensorException;
import io.sparktensor.internal.image.GeometryStep;
import io.sparktensor.internal.image.ImageProgram;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/**
 * The params of an {@code ImagePreparer} that was given no image steps. They stand for a resize, a
 * centre crop and a normalization to float32. Earlier releases stored these fields as the step
 * "image".
 *
 * @param resize nothing, the shorter side, or the height and width
 * @param crop nothing, or the height and width
 * @param mean one for each channel, which also tells their number
 */
public record ImageParams(
    String input,
    String output,
    List<Integer> resize,
    Interpolation method,
    List<Integer> crop,
    List<Double> mean,
    List<Double> std) {
  public ImageParams {
    if (resize.size() > 2
        || (crop.size() != 2 && (resize.size() != 2 || !crop.isEmpty()))
        || Stream.concat(resize.stream(), crop.stream()).anyMatch(length -> length < 1)) {
      throw new TensorException(
          "Resizing to %s and cropping to %s gives images no one size. Give a height and a width above 0 to either."
              .formatted(resize, crop));
    }
    if (mean.isEmpty()
        || mean.size() > 4
        || std.size() != mean.size()
        || std.stream().anyMatch(each -> !(each > 0))) {
      throw new TensorException(
          "The mean is %s and the std %s. Give one of each for every channel, with a std above 0."
              .formatted(mean, std));
    }
  }

  public RunImageSteps toStep(boolean upright) {
    List<GeometryStep> geometry = new ArrayList<>();
    if (!resize.isEmpty()) {
      geometry.add(new GeometryStep.Resize(resize, method));
    }
    if (!crop.isEmpty()) {
      geometry.add(new GeometryStep.CenterCrop(crop));
    }
    ImageMode mode =
        List.of(ImageMode.GRAY, ImageMode.GRAY_ALPHA, ImageMode.RGB, ImageMode.RGBA)
            .get(mean.size() - 1);
    return new RunImageSteps(
        input,
        output,
        new ImageProgram(mode, upright, 0, geometry, mean, std, DType.FLOAT32, false));
  }
}
