package io.sparktensor.internal.image;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.Set;
import java.util.zip.InflaterInputStream;

/** EXIF as ImageMagick and ExifTool put it in a PNG: in hexadecimal, in a chunk of text. */
final class RawProfile {
  private static final Set<String> CHUNKS = Set.of("tEXt", "zTXt", "iTXt");
  private static final byte[] KEYWORD =
      "Raw profile type exif\0".getBytes(StandardCharsets.US_ASCII);

  /** Pillow's limit too. A few bytes can inflate to any size. */
  private static final int MAX_TEXT = 1 << 20;

  private RawProfile() {}

  static boolean isIn(String chunk, byte[] file, int start, int length) {
    return CHUNKS.contains(chunk)
        && length >= KEYWORD.length
        && Arrays.equals(file, start, start + KEYWORD.length, KEYWORD, 0, KEYWORD.length);
  }

  /** Returns the EXIF of such a chunk, or no bytes if it is damaged. */
  static byte[] read(String chunk, byte[] file, int start, int length) {
    InputStream in =
        new ByteArrayInputStream(file, start + KEYWORD.length, length - KEYWORD.length);
    try (InputStream text = skipHeader(chunk, in) ? new InflaterInputStream(in) : in) {
      // An empty line, the profile's name and its length come first.
      String[] parts =
          new String(text.readNBytes(MAX_TEXT), StandardCharsets.ISO_8859_1).split("\n", 4);
      String digits = parts.length < 4 ? "" : parts[3].replaceAll("\\s", "");
      return HexFormat.of().parseHex(digits, 0, digits.length() / 2 * 2);
    } catch (IOException | IllegalArgumentException e) {
      return new byte[0];
    }
  }

  /** Returns whether the text that follows is compressed. */
  private static boolean skipHeader(String chunk, InputStream in) throws IOException {
    if (chunk.equals("tEXt")) {
      return false;
    }
    boolean compressed = chunk.equals("zTXt") || in.read() != 0;
    in.skipNBytes(1); // The method, of which there is one.
    if (chunk.equals("iTXt")) {
      while (in.read() > 0) {} // The language.
      while (in.read() > 0) {} // The keyword in that language.
    }
    return compressed;
  }
}
