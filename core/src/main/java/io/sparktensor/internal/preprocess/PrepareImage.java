package io.sparktensor.internal.preprocess;

import io.sparktensor.DType;
import io.sparktensor.ImageMode;
import io.sparktensor.Interpolation;
import io.sparktensor.TensorException;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.image.GeometryStep;
import io.sparktensor.internal.image.ImageProgram;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/**
 * Turns image files, or uint8 tensors of {@code [height, width, channels]}, into float32 of {@code
 * [channels, height, width]}: resizes, crops the centre, divides by 255 and normalizes.
 *
 * @param resize nothing, the shorter side, or the height and width
 * @param crop nothing, or the height and width
 * @param mean one for each channel, which also tells their number
 */
public record PrepareImage(
    String input,
    String output,
    List<Integer> resize,
    Interpolation method,
    List<Integer> crop,
    List<Double> mean,
    List<Double> std)
    implements PreprocessingStep.Declared {
  public PrepareImage {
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

  @Override
  public List<String> reads() {
    return List.of(input);
  }

  @Override
  public ColumnType result(ColumnType column) {
    return asSteps(true).result(column);
  }

  @Override
  public BatchColumns apply(BatchColumns batch) {
    return asSteps(true).apply(batch);
  }

  public RunImageSteps asSteps(boolean upright) {
    List<GeometryStep> moves = new ArrayList<>();
    if (!resize.isEmpty()) {
      moves.add(new GeometryStep.Resize(resize, method));
    }
    if (!crop.isEmpty()) {
      moves.add(new GeometryStep.CenterCrop(crop));
    }
    ImageMode mode =
        List.of(ImageMode.GRAY, ImageMode.GRAY_ALPHA, ImageMode.RGB, ImageMode.RGBA)
            .get(mean.size() - 1);
    return new RunImageSteps(
        input, output, new ImageProgram(mode, upright, 0, moves, mean, std, DType.FLOAT32, false));
  }
}
