package io.sparktensor.internal.image;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.TensorView;
import java.awt.color.ColorSpace;
import java.awt.image.BufferedImage;
import java.awt.image.DataBuffer;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import javax.imageio.IIOImage;
import javax.imageio.ImageIO;
import javax.imageio.ImageTypeSpecifier;
import javax.imageio.ImageWriteParam;
import javax.imageio.ImageWriter;
import javax.imageio.stream.ImageOutputStream;
import javax.imageio.stream.MemoryCacheImageOutputStream;

/** Encodes tensors as PNG and JPEG. */
public final class ImageEncoder {
  private ImageEncoder() {}

  public static byte[] png(TensorView image) {
    if (channels(image) > 4 || (image.dtype() != DType.UINT8 && image.dtype() != DType.UINT16)) {
      throw refusal(image, "A PNG holds uint8 or uint16 with 1 to 4 channels");
    }
    return write(image, "png", options -> {});
  }

  public static byte[] jpeg(TensorView image, int quality) {
    checkQuality(quality);
    if ((channels(image) != 1 && channels(image) != 3) || image.dtype() != DType.UINT8) {
      throw refusal(image, "A JPEG holds uint8 with 1 or 3 channels");
    }
    return write(
        image,
        "jpeg",
        options -> {
          options.setCompressionMode(ImageWriteParam.MODE_EXPLICIT);
          options.setCompressionQuality(quality / 100f);
        });
  }

  public static void checkQuality(int quality) {
    if (quality < 1 || quality > 100) {
      throw new TensorException("The quality is " + quality + ". Give 1 to 100.");
    }
  }

  private static byte[] write(
      TensorView image, String format, Consumer<ImageWriteParam> configure) {
    ImageWriter writer = ImageIO.getImageWritersByFormatName(format).next();
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ImageOutputStream out = new MemoryCacheImageOutputStream(bytes)) {
      ImageWriteParam options = writer.getDefaultWriteParam();
      configure.accept(options);
      writer.setOutput(out);
      writer.write(null, new IIOImage(toImage(image), null, null), options);
    } catch (IOException e) {
      throw new TensorException(
          "Cannot encode %s as %s: %s. Resize it.".formatted(image, format, e.getMessage()), e);
    } finally {
      writer.dispose();
    }
    return bytes.toByteArray();
  }

  private static BufferedImage toImage(TensorView image) {
    int channels = channels(image);
    int height = image.shape()[0];
    int width = image.shape()[1];
    BufferedImage result =
        ImageTypeSpecifier.createInterleaved(
                ColorSpace.getInstance(channels < 3 ? ColorSpace.CS_GRAY : ColorSpace.CS_sRGB),
                IntStream.range(0, channels).toArray(),
                image.dtype() == DType.UINT8 ? DataBuffer.TYPE_BYTE : DataBuffer.TYPE_USHORT,
                channels % 2 == 0,
                false)
            .createBufferedImage(width, height);
    for (int y = 0; y < height; y++) {
      result.getRaster().setPixels(0, y, width, 1, JavaArrays.toFlat(image.at(y), int[].class));
    }
    return result;
  }

  private static int channels(TensorView image) {
    return Geometry.image(image).rank() == 3 ? image.shape()[2] : 1;
  }

  private static TensorException refusal(TensorView image, String rule) {
    return new TensorException(
        "%s on the last axis, and this is %s. Scale and cast it, or transpose it."
            .formatted(rule, image));
  }
}
