package io.sparktensor.internal.formats;

import io.sparktensor.TensorException;
import io.sparktensor.internal.arrow.TensorMetadata;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.stream.IntStream;

/**
 * Parses the shape or rank in the metadata of Ray's tensor types. That is JSON, or in Ray 2.49 to
 * 2.54 a pickle, of which only ints and tuples are read.
 */
final class RayMetadata {
  private static final int PROTO = 0x80;
  private static final int FRAME = 0x95;
  private static final int MEMOIZE = 0x94;
  private static final int LONG1 = 0x8A;
  private static final int TUPLE1 = 0x85;
  private static final int TUPLE2 = 0x86;
  private static final int TUPLE3 = 0x87;

  private RayMetadata() {}

  static int[] ints(ByteBuffer bytes) {
    if (!bytes.hasRemaining() || Byte.toUnsignedInt(bytes.get(0)) != PROTO) {
      return TensorMetadata.ints(StandardCharsets.UTF_8.decode(bytes).toString());
    }
    IntStream.Builder ints = IntStream.builder();
    while (true) {
      int opcode = (int) unsigned(bytes, 1);
      switch (opcode) {
        case 'K' -> ints.add(length(bytes, 1));
        case 'M' -> ints.add(length(bytes, 2));
        case 'J' -> ints.add(length(bytes, 4));
        case LONG1 -> ints.add(length(bytes, (int) unsigned(bytes, 1)));
        case PROTO, 'q' -> unsigned(bytes, 1);
        case FRAME -> unsigned(bytes, 8);
        case '(', ')', 't', TUPLE1, TUPLE2, TUPLE3, MEMOIZE -> {}
        case '.' -> {
          return ints.build().toArray();
        }
        default ->
            throw new TensorException(
                "Its Ray metadata is a pickle with the opcode 0x%02x, and only ints and tuples are ever read from a pickle. Write it again with a shape of plain ints."
                    .formatted(opcode));
      }
    }
  }

  /** From four bytes on, pickled ints are signed. */
  private static int length(ByteBuffer bytes, int width) {
    long value = unsigned(bytes, width);
    CorruptFile.check(
        value >= 0 && value <= Integer.MAX_VALUE, "Ray's metadata holds an impossible length");
    return (int) value;
  }

  private static long unsigned(ByteBuffer bytes, int width) {
    CorruptFile.check(
        width <= Math.min(bytes.remaining(), Long.BYTES), "Ray's metadata is cut short");
    long value = 0;
    for (int i = 0; i < width; i++) {
      value |= Byte.toUnsignedLong(bytes.get()) << (Byte.SIZE * i);
    }
    return value;
  }
}
