package io.sparktensor.internal.formats;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** NumPy's format for one array, in versions 1.0 to 3.0. */
public final class Npy {
  private static final byte[] MAGIC = {(byte) 0x93, 'N', 'U', 'M', 'P', 'Y'};
  private static final int ALIGNMENT = 64;
  private static final Pattern DESCR =
      entry("descr", "(?:['\"]([<>|=]?)(\\w)([^'\"]{0,20})['\"]|\\[)");
  private static final Pattern ORDER = entry("fortran_order", "(True|False)");
  private static final Pattern SHAPE = entry("shape", "\\(([\\d\\sL,]{0,2000})\\)");

  private Npy() {}

  public static ArrayFile open(FileBytes file, String column) {
    return new ArrayFile() {
      @Override
      public List<String> names() {
        return List.of(column);
      }

      @Override
      public StoredArray array(String name) throws IOException {
        return read(() -> file.stream(0, file.size()), file.size(), StoredArray.Storage.PLAIN);
      }
    };
  }

  static StoredArray read(ByteRegion.Source source, long size, StoredArray.Storage storage)
      throws IOException {
    String header;
    long start;
    try (ByteRegion bytes = new ByteRegion(size, source, 4096)) {
      if (size < 12 || !Arrays.equals(bytes.bytes(0, MAGIC.length), MAGIC)) {
        throw new TensorException(
            "It does not start as an npy file does. If it has another format, name that in the option format; pickles are never loaded.");
      }
      long version = bytes.integer(MAGIC.length, 1);
      if (version < 1 || version > 3) {
        throw new TensorException(
            "It has npy version "
                + version
                + ", and this release reads 1 to 3. Save it again with np.save.");
      }
      int prefix = version == 1 ? 10 : 12;
      int length =
          FileLimits.header(version == 1 ? bytes.integer(8, 2) & 0xFFFF : bytes.integer(8, 4));
      start = (long) prefix + length;
      if (start > size) {
        throw CorruptFile.truncated(start, size);
      }
      header = new String(bytes.bytes(prefix, length), StandardCharsets.ISO_8859_1);
    }
    StoredArray.Element element = element(find(DESCR, header));
    long[] shape =
        Pattern.compile(",")
            .splitAsStream(find(SHAPE, header).group(1))
            .map(String::strip)
            .filter(length -> !length.isEmpty())
            .mapToLong(Npy::length)
            .toArray();
    return new StoredArray(
        element,
        shape,
        find(ORDER, header).group(1).equals("True"),
        size - start,
        () -> {
          InputStream in = source.open();
          in.skipNBytes(start);
          return in;
        },
        storage);
  }

  /** Returns the header of row-major, little-endian data. */
  static byte[] header(DType dtype, long rows, int[] rowShape) {
    String shape =
        Arrays.stream(rowShape)
            .mapToObj(length -> " " + length + ",")
            .collect(Collectors.joining());
    String text =
        "{'descr': '"
            + (dtype.bytes() == 1 ? "|" : "<")
            + code(dtype)
            + "', 'fortran_order': False, 'shape': ("
            + rows
            + ","
            + shape
            + "), }";
    text += " ".repeat(Math.floorMod(-(text.length() + 11), ALIGNMENT)) + "\n";
    return TensorView.wrap(new byte[10 + text.length()])
        .put(MAGIC)
        .putShort((short) 1)
        .putShort((short) text.length())
        .put(text.getBytes(StandardCharsets.US_ASCII))
        .array();
  }

  private static StoredArray.Element element(Matcher descr) {
    String kind = descr.group(2);
    if ("O".equals(kind)) {
      throw new TensorException(
          "It holds an object array, which is a pickle, and pickles are never loaded. Save arrays of different shapes as Arrow or Parquet, or one to a file.");
    }
    if (kind == null) {
      throw new TensorException(
          "It holds a structured array. Save each field as an array of an npz.");
    }
    ByteOrder order = descr.group(1).equals(">") ? ByteOrder.BIG_ENDIAN : ByteOrder.LITTLE_ENDIAN;
    String code = kind + descr.group(3);
    if (code.matches("[SU]\\d{1,8}")) {
      boolean unicode = kind.equals("U");
      return new StoredArray.Element(
          null, Integer.parseInt(descr.group(3)) * (unicode ? 4 : 1), unicode, order);
    }
    for (DType dtype : DType.values()) {
      if (dtype != DType.BFLOAT16 && code(dtype).equals(code)) {
        return StoredArray.Element.of(dtype, order);
      }
    }
    throw new TensorException(
        "It holds NumPy's type %s, which a tensor cannot. Convert it to integers or floats; save bfloat16 as safetensors."
            .formatted(code));
  }

  private static String code(DType dtype) {
    return (dtype == DType.BOOL
            ? "b"
            : dtype.isFloating() ? "f" : dtype.isSignedInteger() ? "i" : "u")
        + dtype.bytes();
  }

  /** Python 2 wrote an L after a long. */
  private static long length(String digits) {
    CorruptFile.check(digits.matches("\\d{1,18}L?"), "its shape has the length " + digits);
    return Long.parseLong(digits.replace("L", ""));
  }

  private static Pattern entry(String key, String value) {
    return Pattern.compile("['\"]" + key + "['\"]\\s*+:\\s*+" + value);
  }

  private static Matcher find(Pattern entry, String header) {
    Matcher found = entry.matcher(header);
    CorruptFile.check(found.find(), "its header lacks a valid descr, fortran_order or shape");
    return found;
  }
}
