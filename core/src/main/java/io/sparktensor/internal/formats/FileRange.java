package io.sparktensor.internal.formats;

import java.math.BigInteger;

/** The bytes of a file that one Spark task reads. Each row belongs to exactly one such split. */
public record FileRange(long start, long length) {
  /** The rows from {@code from} up to, but not including, {@code to}. */
  public record Rows(long from, long to) {}

  /** Returns this split's share of rows that are spread evenly over a part of the file. */
  Rows share(long rows, long partStart, long partLength) {
    return new Rows(
        rowAt(start - partStart, rows, partLength),
        rowAt(start + length - partStart, rows, partLength));
  }

  /** Returns all the rows if this split contains the position, and otherwise none. */
  Rows allIfContains(long position, long rows) {
    return new Rows(0, position >= start && position - start < length ? rows : 0);
  }

  private static long rowAt(long offset, long rows, long partLength) {
    return offset <= 0
        ? 0
        : offset >= partLength
            ? rows
            : BigInteger.valueOf(rows)
                .multiply(BigInteger.valueOf(offset))
                .divide(BigInteger.valueOf(partLength))
                .longValueExact();
  }
}
