package io.sparktensor.internal.image;

import io.sparktensor.Interpolation;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.tensor.Slices;
import io.sparktensor.internal.tensor.TensorView;
import java.util.List;
import java.util.random.RandomGenerator;
import java.util.stream.Stream;

/** Crops, mirrors and resizes images. */
public final class Geometry {
  private static final Slices[] MIRRORS = {new Slices("::-1"), new Slices(":, ::-1")};

  private Geometry() {}

  /** Returns its argument if that has the axes of an image. */
  public static TensorView image(TensorView view) {
    int rank = view.rank();
    if (rank < 2 || rank > 3 || view.size() == 0) {
      throw new TensorException(
          view
              + " is no image. Give [height, width, channels] or [height, width], with at least one pixel.");
    }
    return view;
  }

  public static TensorView mirror(TensorView image, int axis) {
    return MIRRORS[axis].apply(image);
  }

  /** Undoes an EXIF orientation, from 1 to 8, of an image with channels. */
  static TensorView upright(TensorView image, int orientation) {
    TensorView turned = orientation > 4 ? image.permute(new int[] {1, 0, 2}) : image;
    return switch (orientation) {
      case 2, 6 -> mirror(turned, 1);
      case 3, 7 -> mirror(mirror(turned, 0), 1);
      case 4, 8 -> mirror(turned, 0);
      default -> turned;
    };
  }

  /** An odd margin is halved to the even number, as torchvision does it. */
  public static TensorView crop(TensorView image, int height, int width) {
    int[] shape = image(image).shape();
    return crop(
        image,
        height,
        width,
        (int) Math.rint(Math.max(0, shape[0] - height) / 2.0),
        (int) Math.rint(Math.max(0, shape[1] - width) / 2.0));
  }

  public static TensorView randomCrop(
      TensorView image, int height, int width, RandomGenerator random) {
    int[] shape = image(image).shape();
    checkSize(height, width);
    int top = random.nextInt(Math.max(0, shape[0] - height) + 1);
    return crop(image, height, width, top, random.nextInt(Math.max(0, shape[1] - width) + 1));
  }

  public static TensorView crop(TensorView image, int height, int width, int top, int left) {
    int[] shape = image(image).shape();
    checkSize(height, width);
    if (top < 0 || left < 0 || height > shape[0] - top || width > shape[1] - left) {
      throw new TensorException(
          "A crop of height %d and width %d, at top %d and left %d, is not inside %s. Resize or pad the image first; its channels are the last axis."
              .formatted(height, width, top, left, image));
    }
    return image.slice(0, top, top + height).slice(1, left, left + width);
  }

  public static TensorView resize(TensorView image, int shorterSide, Interpolation method) {
    int[] shape = image(image).shape();
    List<Integer> size = scaled(shape[0], shape[1], shorterSide);
    return resize(image, size.get(0), size.get(1), method);
  }

  public static TensorView resize(TensorView image, int height, int width, Interpolation method) {
    checkSize(height, width);
    return Resample.of(image(image), height, width, method);
  }

  /** Returns the height and width in the same proportions that have this shorter side. */
  static List<Integer> scaled(int height, int width, long shorterSide) {
    return Stream.of(height, width)
        .map(own -> (int) Math.min(Integer.MAX_VALUE, own * shorterSide / Math.min(height, width)))
        .toList();
  }

  public static void checkSize(int height, int width) {
    Checks.atLeast("The height", height, 1);
    Checks.atLeast("The width", width, 1);
  }
}
