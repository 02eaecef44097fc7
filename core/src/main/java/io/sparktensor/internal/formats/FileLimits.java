package io.sparktensor.internal.formats;

import io.sparktensor.TensorException;

/** Limits on the sizes that a file's header may claim, as docs/reference/settings.md lists them. */
public final class FileLimits {
  /** The limit that the safetensors library has. */
  private static final int HEADER_BYTES = 100_000_000;

  public static final int NESTING = 64;

  private FileLimits() {}

  static int header(long bytes) {
    if (bytes < 0 || bytes > HEADER_BYTES) {
      throw new TensorException(
          "Its header claims %s bytes, over the limit of %d. Check that it has this format, and write it again."
              .formatted(Long.toUnsignedString(bytes), HEADER_BYTES));
    }
    return (int) bytes;
  }

  /** Rows that take no bytes are not bounded by the size of the file. */
  static void emptyRows(long rows) {
    if (rows > Integer.MAX_VALUE) {
      throw new TensorException(
          "It claims %d rows with no data, over the limit of %d. Write it again, in parts."
              .formatted(rows, Integer.MAX_VALUE));
    }
  }

  /** Refuses a decompressed size that the codec could not produce from so few bytes. */
  static void expansion(long compressed, long claimed, int ratio) {
    CorruptFile.check(
        claimed >= 0 && claimed / ratio <= compressed,
        compressed + " compressed bytes claim to hold " + claimed);
  }
}
