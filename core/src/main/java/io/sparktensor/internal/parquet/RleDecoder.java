package io.sparktensor.internal.parquet;

import io.sparktensor.internal.formats.CorruptFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** Decodes levels and dictionary indices from Parquet's run-length and bit-packed hybrid. */
final class RleDecoder {
  private final ByteBuffer in;
  private final int bits;
  private int left;
  private int repeated;

  /** The position in bits of the next packed value, or -1 in a repeated run. */
  private long packed = -1;

  /** With 0 bits there is no data, and every value is 0. */
  RleDecoder(ByteBuffer in, int bits) {
    CorruptFile.check(bits >= 0 && bits <= Integer.SIZE, "a page has an impossible bit width");
    this.in = in.slice().order(ByteOrder.LITTLE_ENDIAN);
    this.bits = bits;
  }

  int peek() {
    while (left == 0) {
      startRun();
    }
    if (packed < 0) {
      return repeated;
    }
    return (int) (word((int) (packed >>> 3)) >>> (packed & 7) & ((1L << bits) - 1));
  }

  /** Skips values of the current run. Call {@link #peek} first. */
  void skip(int count) {
    left -= count;
    if (packed >= 0) {
      packed += (long) count * bits;
    }
  }

  /** Skips up to {@code most} values while they equal {@code value}, and returns how many. */
  int skipWhile(int value, int most) {
    int count = 0;
    while (count < most && peek() == value) {
      int run = packed < 0 ? left : 1;
      if (packed >= 0 && bits == 1 && value == 1) {
        run =
            Math.min(
                left, Long.numberOfTrailingZeros(~(word((int) (packed >>> 3)) >>> (packed & 7))));
      }
      run = Math.min(run, most - count);
      skip(run);
      count += run;
    }
    return count;
  }

  void read(int[] into, int count) {
    int done = 0;
    while (done < count) {
      int first = peek();
      int run = Math.min(left, count - done);
      if (packed < 0) {
        Arrays.fill(into, done, done + run, first);
      } else {
        unpack(into, done, run);
      }
      skip(run);
      done += run;
    }
  }

  private void unpack(int[] into, int at, int count) {
    if (bits == Byte.SIZE) {
      byte[] bytes = in.array();
      int first = in.arrayOffset() + (int) (packed >>> 3);
      for (int i = 0; i < count; i++) {
        into[at + i] = Byte.toUnsignedInt(bytes[first + i]);
      }
      return;
    }
    long mask = (1L << bits) - 1;
    long bit = packed;
    for (int i = 0; i < count; i++, bit += bits) {
      into[at + i] = (int) (word((int) (bit >>> 3)) >>> (bit & 7) & mask);
    }
  }

  int next() {
    int value = peek();
    skip(1);
    return value;
  }

  private void startRun() {
    if (bits == 0) {
      left = Integer.MAX_VALUE;
      return;
    }
    long header = 0;
    for (int shift = 0, next = 0x80; next >= 0x80; shift += 7) {
      CorruptFile.check(
          in.hasRemaining() && shift < Integer.SIZE, "a page ends before its values do");
      next = Byte.toUnsignedInt(in.get());
      header |= (long) (next & 0x7F) << shift;
    }
    long bytes;
    if ((header & 1) == 0) {
      bytes = (bits + 7L) / 8;
      CorruptFile.check(bytes <= in.remaining(), "a page ends before its values do");
      packed = -1;
      repeated = (int) (word(in.position()) & ((1L << bits) - 1));
      left = (int) Math.min(header >>> 1, Integer.MAX_VALUE);
    } else {
      // Some writers leave out the padding of the last group of eight.
      bytes = Math.min((header >>> 1) * bits, in.remaining());
      packed = (long) in.position() * Byte.SIZE;
      left = (int) Math.min(bytes * Byte.SIZE / bits, Integer.MAX_VALUE);
    }
    in.position(in.position() + (int) bytes);
  }

  private long word(int at) {
    if (at + Long.BYTES <= in.limit()) {
      return in.getLong(at);
    }
    long word = 0;
    for (int i = at; i < in.limit(); i++) {
      word |= Byte.toUnsignedLong(in.get(i)) << (Byte.SIZE * (i - at));
    }
    return word;
  }
}
