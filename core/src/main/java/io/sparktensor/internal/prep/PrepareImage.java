package io.sparktensor.internal.prep;

import io.sparktensor.DType;
import io.sparktensor.ImageMode;
import io.sparktensor.Interpolation;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.Scope;
import io.sparktensor.internal.column.Table;
import io.sparktensor.internal.image.Geometry;
import io.sparktensor.internal.image.ImageDecoder;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.View;
import java.nio.FloatBuffer;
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
    implements Operation.Declared {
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
    List<Integer> size = crop.isEmpty() ? resize : crop;
    return ColumnType.tensor(
        output, TensorSpec.fixed(DType.FLOAT32, mean.size(), size.get(0), size.get(1)));
  }

  @Override
  public Table apply(Table batch) {
    Column column = batch.column(input);
    int[] shape = Shapes.prepend(batch.rows(), result(column.type()).spec().shape().orElseThrow());
    List<?> rows = column.values();
    // Straight into the batch's own memory, which for a GPU is page-locked.
    Scope scope = batch.scope();
    View result = scope.allocate(DType.FLOAT32, shape);
    try {
      scope.parallel(
          rows.size(),
          row -> {
            FloatBuffer out = result.at(row).bytes().asFloatBuffer();
            Object image = rows.get(row);
            if (image == null) {
              out.put(new float[out.remaining()]);
            } else {
              write(sized(pixels(image)), out);
            }
          });
    } catch (TensorException e) {
      throw Failures.inColumn(input, e);
    }
    return batch.with(output, result, column.present());
  }

  private View pixels(Object image) {
    if (image instanceof byte[] file) {
      return ImageDecoder.decode(
          file,
          List.of(ImageMode.GRAY, ImageMode.GRAY_ALPHA, ImageMode.RGB, ImageMode.RGBA)
              .get(mean.size() - 1),
          true);
    }
    View view = image instanceof View tensor ? Geometry.image(tensor) : null;
    if (view == null
        || view.dtype() != DType.UINT8
        || view.size() != view.shape()[0] * view.shape()[1] * mean.size()) {
      throw new TensorException(
          "A row is %s. Give image files as binary, or uint8[height,width,%d]; the mean tells the channels."
              .formatted(
                  view == null ? "a " + image.getClass().getSimpleName() : view, mean.size()));
    }
    return view;
  }

  private View sized(View image) {
    View resized =
        resize.isEmpty()
            ? image
            : resize.size() == 1
                ? Geometry.resize(image, resize.get(0), method)
                : Geometry.resize(image, resize.get(0), resize.get(1), method);
    return crop.isEmpty() ? resized : Geometry.crop(resized, crop.get(0), crop.get(1));
  }

  private void write(View image, FloatBuffer out) {
    byte[] pixels = image.copy().buffer().array();
    int channels = mean.size();
    float[] plane = new float[pixels.length / channels];
    float[] levels = new float[256];
    for (int channel = 0; channel < channels; channel++) {
      for (int level = 0; level < levels.length; level++) {
        levels[level] = (float) ((level / 255.0 - mean.get(channel)) / std.get(channel));
      }
      for (int i = 0; i < plane.length; i++) {
        plane[i] = levels[Byte.toUnsignedInt(pixels[i * channels + channel])];
      }
      out.put(plane);
    }
  }
}
