package io.sparktensor.internal.image;

import io.sparktensor.ImageMode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.tensor.TensorView;
import java.io.EOFException;
import java.io.IOException;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;

/** Decodes one file. A JPEG's size is known beforehand, so that a reduction can be chosen. */
public final class ImageDecoder {
  private static final String REMEDY = "Repair or remove it";

  private final ImageFile file;
  private final ImageMode mode;
  private final int orientation;
  private final @Nullable TensorView decoded;

  ImageDecoder(byte[] bytes, ImageMode mode, boolean upright) {
    this.mode = mode;
    this.file = refusing(bytes, () -> new ImageFile(bytes, mode == ImageMode.INDEX));
    // Pillow turns a TIFF as it loads it.
    this.orientation = upright || file.format == ImageFile.Format.TIFF ? file.orientation : 1;
    boolean rgb = mode == ImageMode.RGB || (mode == ImageMode.UNCHANGED && file.channels == 3);
    this.decoded = rgb && (file.channels == 1 || file.channels == 3) ? null : byImageIo();
  }

  public static TensorView decode(byte[] bytes, ImageMode mode, boolean upright) {
    try {
      return new ImageDecoder(bytes, mode, upright).whole();
    } catch (TensorException e) {
      throw new TensorException(
          String.valueOf(e.getMessage())
              .replace(REMEDY, REMEDY + "; try_tensor_decode_image gives null for it"),
          e);
    }
  }

  int height() {
    return stored(orientation > 4 ? 1 : 0);
  }

  int width() {
    return stored(orientation > 4 ? 0 : 1);
  }

  /**
   * Returns pixels that are valid until this thread decodes again, shrunk by {@code reduction} if
   * libjpeg-turbo decodes them. With no reduction, those outside {@code needed} may be arbitrary,
   * and rows below it absent.
   */
  TensorView pixels(int reduction, Box needed) {
    if (decoded != null) {
      return upright(decoded);
    }
    return upright(
        reduction == 1 && orientation == 1
            ? TurboJpeg.partly(file, needed)
            : TurboJpeg.decode(file, reduction, true));
  }

  private TensorView whole() {
    return upright(decoded != null ? decoded : TurboJpeg.decode(file, 1, false));
  }

  /** Takes null for a file that libjpeg-turbo has not decoded. */
  private TensorView upright(@Nullable TensorView pixels) {
    return Geometry.upright(pixels == null ? byImageIo() : pixels, orientation).packed();
  }

  private int stored(int axis) {
    return decoded != null ? decoded.shape()[axis] : axis == 0 ? file.height : file.width;
  }

  private TensorView byImageIo() {
    return refusing(file.bytes, () -> Pixels.of(ImageReaders.read(file), mode));
  }

  private static <T> T refusing(byte[] bytes, Callable<T> reading) {
    try {
      return reading.call();
    } catch (Exception e) {
      boolean told = e instanceof IOException && e.getMessage() != null;
      Object cause = e instanceof EOFException ? "it is cut short" : told ? e.getMessage() : e;
      throw new TensorException(
          "Cannot decode an image of %d bytes: %s. %s.".formatted(bytes.length, cause, REMEDY), e);
    }
  }
}
