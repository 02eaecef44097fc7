package io.sparktensor.internal.image;

import com.twelvemonkeys.imageio.plugins.jpeg.JPEGImageReaderSpi;
import com.twelvemonkeys.imageio.stream.ByteArrayImageInputStream;
import io.sparktensor.ImageMode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.tensor.View;
import java.awt.image.BufferedImage;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import javax.imageio.ImageReader;
import javax.imageio.spi.IIORegistry;
import javax.imageio.spi.ImageReaderSpi;
import javax.imageio.spi.ServiceRegistry;
import javax.imageio.stream.ImageInputStream;

/** Decodes JPEG with TwelveMonkeys, which adds CMYK to the JDK's reader, and PNG with the JDK. */
public final class ImageDecoder {
  /** Where Pillow too refuses a file: a few bytes can claim any size. */
  private static final long MAX_PIXELS = 180_000_000;

  /** The warnings after which libjpeg makes up the remaining pixels. */
  private static final Pattern DAMAGE =
      Pattern.compile("(?i)truncated|premature end|bad huffman|instead of RST");

  private static final ImageReaderSpi PNG = jdkReader("png");
  private static final ImageReaderSpi JPEG = jpegReader();

  private ImageDecoder() {}

  public static View decode(byte[] bytes, ImageMode mode, boolean upright) {
    try {
      ImageFile file = new ImageFile(bytes);
      return Geometry.upright(Pixels.of(read(file), mode), upright ? file.orientation : 1).packed();
    } catch (IOException | RuntimeException e) {
      throw new TensorException(
          "Cannot decode an image of %d bytes: %s. Repair or remove it; try_tensor_decode_image gives null for it."
              .formatted(
                  bytes.length,
                  e instanceof IOException && e.getMessage() != null ? e.getMessage() : e),
          e);
    }
  }

  private static BufferedImage read(ImageFile file) throws IOException {
    ImageReader reader = (file.isJpeg ? JPEG : PNG).createReaderInstance();
    try (ImageInputStream in = new ByteArrayImageInputStream(file.bytes)) {
      List<String> warnings = new ArrayList<>();
      reader.addIIOReadWarningListener((source, warning) -> warnings.add(warning));
      reader.setInput(in, false, true);
      if ((long) reader.getHeight(0) * reader.getWidth(0) > MAX_PIXELS) {
        throw new IOException(
            "%d by %d is over the limit of %d pixels"
                .formatted(reader.getHeight(0), reader.getWidth(0), MAX_PIXELS));
      }
      BufferedImage image = reader.read(0);
      for (String warning : warnings) {
        if (DAMAGE.matcher(warning).find()) {
          throw new IOException(warning);
        }
      }
      return image;
    } finally {
      reader.dispose();
    }
  }

  /** The JDK's own, whatever plug-ins the user's class path has. */
  private static ImageReaderSpi jdkReader(String format) {
    return IIORegistry.getDefaultInstance()
        .getServiceProviders(
            ImageReaderSpi.class,
            provider ->
                provider.getClass().getModule().equals(ImageReader.class.getModule())
                    && List.of(((ImageReaderSpi) provider).getFormatNames()).contains(format),
            false)
        .next();
  }

  /** In a registry of its own, so that the user's calls to ImageIO stay as they were. */
  private static ImageReaderSpi jpegReader() {
    ServiceRegistry registry =
        new ServiceRegistry(List.<Class<?>>of(ImageReaderSpi.class).iterator());
    ImageReaderSpi provider = new JPEGImageReaderSpi();
    registry.registerServiceProvider(jdkReader("jpeg"));
    registry.registerServiceProvider(provider);
    return provider;
  }
}
