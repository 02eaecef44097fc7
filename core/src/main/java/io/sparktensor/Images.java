package io.sparktensor;

import io.sparktensor.internal.image.Geometry;
import io.sparktensor.internal.image.ImageDecoder;
import io.sparktensor.internal.image.ImageEncoder;
import java.util.random.RandomGenerator;

/**
 * Operations on images, which are tensors of {@code [height, width, channels]}, or {@code [height,
 * width]}. Call them in a {@link RowTransform} or a batch UDF; the SQL functions run the same code.
 * Crops and flips are views.
 */
public final class Images {
  private Images() {}

  /** Decodes an image file to RGB, turned upright as its EXIF orientation says. */
  public static Tensor decode(byte[] file) {
    return decode(file, ImageMode.RGB);
  }

  /** Decodes an image file to the channels of {@code mode}, turned upright. */
  public static Tensor decode(byte[] file, ImageMode mode) {
    return decode(file, mode, true);
  }

  /**
   * Decodes a JPEG, PNG, WebP, TIFF, GIF or BMP. Colour profiles are not applied, and an unwanted
   * alpha is dropped.
   *
   * @param upright false to ignore the EXIF orientation, and get the pixels as they are stored
   * @throws TensorException if the file is damaged, cut short or of another format
   */
  public static Tensor decode(byte[] file, ImageMode mode, boolean upright) {
    return new Tensor(ImageDecoder.decode(file, mode, upright));
  }

  /** Encodes uint8 or uint16 with 1 to 4 channels as a PNG, with no loss. */
  public static byte[] encodePng(Tensor image) {
    return ImageEncoder.png(image.view);
  }

  /** Encodes uint8 with 1 or 3 channels as a JPEG, at a quality from 1 to 100. */
  public static byte[] encodeJpeg(Tensor image, int quality) {
    return ImageEncoder.jpeg(image.view, quality);
  }

  /** Resizes bilinearly, with antialiasing, and keeps the dtype. */
  public static Tensor resize(Tensor image, int height, int width) {
    return resize(image, height, width, Interpolation.BILINEAR);
  }

  /** Resizes by {@code method}, and keeps the dtype. */
  public static Tensor resize(Tensor image, int height, int width, Interpolation method) {
    return new Tensor(Geometry.resize(image.view, height, width, method));
  }

  /** Resizes bilinearly so that the shorter side has this length, and keeps the proportions. */
  public static Tensor resize(Tensor image, int shorterSide) {
    return new Tensor(Geometry.resize(image.view, shorterSide, Interpolation.BILINEAR));
  }

  /** Returns the centre. An image that is too small is an error. */
  public static Tensor crop(Tensor image, int height, int width) {
    return new Tensor(Geometry.crop(image.view, height, width));
  }

  /** Returns the rectangle whose first pixel is in row {@code top} and column {@code left}. */
  public static Tensor crop(Tensor image, int height, int width, int top, int left) {
    return new Tensor(Geometry.crop(image.view, height, width, top, left));
  }

  /** Crops at any of the possible places, all equally likely. */
  public static Tensor randomCrop(Tensor image, int height, int width, RandomGenerator random) {
    return new Tensor(Geometry.randomCrop(image.view, height, width, random));
  }

  /** Swaps left and right. */
  public static Tensor flip(Tensor image) {
    return new Tensor(Geometry.mirror(Geometry.image(image.view), 1));
  }

  /** Swaps left and right with a probability of one half. */
  public static Tensor randomFlip(Tensor image, RandomGenerator random) {
    Tensor flipped = flip(image);
    return random.nextBoolean() ? flipped : image;
  }
}
