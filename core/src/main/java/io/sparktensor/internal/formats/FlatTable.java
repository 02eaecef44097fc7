package io.sparktensor.internal.formats;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * A table in a FlatBuffer, whose fields are numbered as in its schema. Arrow's own classes cannot
 * serve: they decode Ray's binary metadata as UTF-8, and those of Spark 3.5 lack newer fields.
 */
record FlatTable(ByteBuffer buffer, int start) {

  static FlatTable root(ByteBuffer buffer) {
    return new FlatTable(buffer, 0).follow(0);
  }

  int bufferSize() {
    return buffer.limit();
  }

  /** Returns a signed scalar of 1, 2, 4 or 8 bytes. */
  long number(int field, int width, long otherwise) {
    int at = locate(field);
    return at == 0 ? otherwise : read(at, width);
  }

  @Nullable FlatTable optionalTable(int field) {
    int at = locate(field);
    return at == 0 ? null : follow(at);
  }

  FlatTable table(int field) {
    FlatTable table = optionalTable(field);
    if (table == null) {
      throw CorruptFile.of("a part of its Arrow metadata is missing");
    }
    return table;
  }

  List<FlatTable> tables(int field) {
    ByteBuffer offsets = vector(field, Integer.BYTES);
    return IntStream.range(0, offsets.limit() / Integer.BYTES)
        .mapToObj(i -> follow(offsets.arrayOffset() - buffer.arrayOffset() + i * Integer.BYTES))
        .toList();
  }

  /** Returns the bytes of a string, or of a vector of structs or scalars; none if it is absent. */
  ByteBuffer vector(int field, int width) {
    int at = locate(field);
    if (at == 0) {
      return buffer.slice(0, 0);
    }
    int vector = follow(at).start;
    long bytes = read(vector, Integer.BYTES) * width;
    check(vector + 4L, bytes);
    return buffer.slice(vector + 4, (int) bytes).order(ByteOrder.LITTLE_ENDIAN);
  }

  String text(int field) {
    return StandardCharsets.UTF_8.decode(vector(field, 1)).toString();
  }

  private int locate(int field) {
    long directory = start - read(start, Integer.BYTES);
    int slot = 4 + 2 * field;
    int offset =
        slot < (read(directory, 2) & 0xFFFF) ? (int) read(directory + slot, 2) & 0xFFFF : 0;
    return offset == 0 ? 0 : start + offset;
  }

  private FlatTable follow(int at) {
    long target = at + read(at, Integer.BYTES);
    check(target, Integer.BYTES);
    return new FlatTable(buffer, (int) target);
  }

  private long read(long at, int width) {
    check(at, width);
    return switch (width) {
      case 1 -> buffer.get((int) at);
      case 2 -> buffer.getShort((int) at);
      case 4 -> buffer.getInt((int) at);
      default -> buffer.getLong((int) at);
    };
  }

  private void check(long at, long length) {
    CorruptFile.check(
        at >= 0 && length >= 0 && at + length <= buffer.limit(),
        "its Arrow metadata points outside itself");
  }
}
