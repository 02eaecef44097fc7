package io.sparktensor.internal.image;

import static java.util.Objects.requireNonNull;

import com.twelvemonkeys.imageio.plugins.jpeg.JPEGImageReaderSpi;
import com.twelvemonkeys.imageio.plugins.tiff.TIFFImageReaderSpi;
import com.twelvemonkeys.imageio.plugins.webp.WebPImageReaderSpi;
import com.twelvemonkeys.imageio.stream.ByteArrayImageInputStream;
import java.awt.image.BufferedImage;
import java.awt.image.IndexColorModel;
import java.awt.image.WritableRaster;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import javax.imageio.ImageReadParam;
import javax.imageio.ImageReader;
import javax.imageio.metadata.IIOMetadata;
import javax.imageio.spi.IIORegistry;
import javax.imageio.spi.ImageReaderSpi;
import javax.imageio.spi.ServiceRegistry;
import javax.imageio.stream.ImageInputStream;
import org.w3c.dom.Element;

/** ImageIO: TwelveMonkeys' readers for JPEG, WebP and TIFF, and the JDK's for PNG, GIF and BMP. */
final class ImageReaders {
  /** The warnings after which a reader makes up the remaining pixels. */
  private static final Pattern DAMAGE =
      Pattern.compile("(?i)truncated|premature end|bad huffman|instead of RST");

  private static final Map<ImageFile.Format, ImageReaderSpi> READERS =
      Map.of(
          ImageFile.Format.JPEG, jpegReader(),
          ImageFile.Format.PNG, jdkReader("png"),
          ImageFile.Format.WEBP, new WebPImageReaderSpi(),
          ImageFile.Format.TIFF, new TIFFImageReaderSpi(),
          ImageFile.Format.GIF, jdkReader("gif"),
          ImageFile.Format.BMP, jdkReader("bmp"));

  private ImageReaders() {}

  /** Returns the first image of a file that has several. */
  static BufferedImage read(ImageFile file) throws IOException {
    ImageReader reader = requireNonNull(READERS.get(file.format)).createReaderInstance();
    try (ImageInputStream in = new ByteArrayImageInputStream(file.bytes)) {
      List<String> warnings = new ArrayList<>();
      reader.addIIOReadWarningListener((source, warning) -> warnings.add(warning));
      reader.setInput(in, false, true);
      ImageFile.checkPixels(reader.getHeight(0), reader.getWidth(0));
      ImageReadParam how = reader.getDefaultReadParam();
      if (file.channels == 3) {
        // By default it stores BGR, a sample at a time.
        how.setDestination(Pixels.RGB.createBufferedImage(file.width, file.height));
      } else if (file.format == ImageFile.Format.TIFF) {
        how.setDestinationType(reader.getRawImageType(0));
      }
      BufferedImage image =
          file.channels == 4
              ? CmykJpeg.toRgb(reader.readRaster(0, null), file.isYcck)
              : reader.read(0, how);
      for (String warning : warnings) {
        if (DAMAGE.matcher(warning).find()) {
          throw new IOException(warning);
        }
      }
      return switch (file.format) {
        case GIF -> onScreen(image, reader, file);
        case WEBP -> onCanvas(image, file);
        default -> file.transparentLevel < 0 ? image : keyed(image, file.transparentLevel);
      };
    } finally {
      reader.dispose();
    }
  }

  /** A GIF's first frame may cover only a part of its picture. */
  private static BufferedImage onScreen(BufferedImage frame, ImageReader reader, ImageFile file)
      throws IOException {
    IIOMetadata notes = reader.getImageMetadata(0);
    Element place = (Element) notes.getAsTree(notes.getNativeMetadataFormatName()).getFirstChild();
    int left = Integer.parseInt(place.getAttribute("imageLeftPosition"));
    int top = Integer.parseInt(place.getAttribute("imageTopPosition"));
    int width = Math.max(file.width, left + frame.getWidth());
    int height = Math.max(file.height, top + frame.getHeight());
    ImageFile.checkPixels(height, width);
    IndexColorModel palette = (IndexColorModel) frame.getColorModel();
    WritableRaster screen = frame.getRaster().createCompatibleWritableRaster(width, height);
    int[] clear = new int[width];
    Arrays.fill(clear, Math.max(0, palette.getTransparentPixel()));
    IntStream.range(0, height).forEach(y -> screen.setPixels(0, y, width, 1, clear));
    screen.setRect(left, top, frame.getRaster());
    return new BufferedImage(palette, screen, false, null);
  }

  /** An animated WebP's first frame may also cover only a part of its picture. */
  private static BufferedImage onCanvas(BufferedImage frame, ImageFile file) {
    int width = frame.getWidth();
    int height = frame.getHeight();
    if (file.width <= width && file.height <= height) {
      return frame;
    }
    BufferedImage canvas =
        new BufferedImage(
            file.width,
            file.height,
            file.hasAlpha ? BufferedImage.TYPE_4BYTE_ABGR : BufferedImage.TYPE_3BYTE_BGR);
    int[] pixels = frame.getRGB(0, 0, width, height, null, 0, width);
    canvas.setRGB(file.frameLeft, file.frameTop, width, height, pixels, 0, width);
    return canvas;
  }

  /** Makes one level transparent in grey of under 8 bits, which ImageIO gives as a palette. */
  private static BufferedImage keyed(BufferedImage grey, int level) {
    IndexColorModel opaque = (IndexColorModel) grey.getColorModel();
    byte[] levels = new byte[opaque.getMapSize()];
    opaque.getReds(levels);
    IndexColorModel palette =
        new IndexColorModel(opaque.getPixelSize(), levels.length, levels, levels, levels, level);
    return new BufferedImage(palette, grey.getRaster(), false, null);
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
