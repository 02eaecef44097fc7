package io.sparktensor.internal.parquet;

import io.sparktensor.TensorException;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.FileLimits;
import java.nio.ByteBuffer;

/** Walks over values in Thrift's compact protocol, and makes no object for those that it skips. */
final class CompactReader {
  private static final int TRUE = 1;
  private static final int FALSE = 2;
  private static final int BYTE = 3;
  private static final int INT16 = 4;
  private static final int INT32 = 5;
  private static final int INT64 = 6;
  private static final int DOUBLE = 7;
  private static final int BINARY = 8;
  private static final int LIST = 9;
  private static final int SET = 10;
  private static final int MAP = 11;
  private static final int STRUCT = 12;
  private static final int UUID = 13;

  private final byte[] bytes;
  private final int end;
  private int at;

  /** The type of the current field, or of the current list's elements. */
  private int type;

  CompactReader(byte[] bytes, int from, int length) {
    this.bytes = bytes;
    this.at = from;
    this.end = from + length;
  }

  static TensorException damaged() {
    return CorruptFile.of("its footer cannot be parsed");
  }

  /** Moves to a struct's next field and returns its id, or 0 at the end. Start with 0 too. */
  int field(int previous) {
    int header = next();
    type = header & 0xf;
    return type == 0 ? 0 : header >> 4 == 0 ? (int) signed() : previous + (header >> 4);
  }

  /** Reads a field, or a list's element, that is an integer or an enum. */
  long number() {
    if (type < INT16 || type > INT64) {
      throw damaged();
    }
    return signed();
  }

  /** Reads a field that is a string or bytes, as a view. */
  ByteBuffer binary() {
    require(BINARY);
    int length = size(unsigned());
    at += length;
    return ByteBuffer.wrap(bytes, at - length, length);
  }

  /** Enters a field that is a list, and returns its length. */
  int list() {
    require(LIST);
    return listHeader();
  }

  /** Enters a field that is a struct. */
  void struct() {
    require(STRUCT);
  }

  private void require(int wanted) {
    if (type != wanted) {
      throw damaged();
    }
  }

  /** Skips a field, and returns a view of its bytes. */
  ByteBuffer raw() {
    int start = at;
    skip();
    return ByteBuffer.wrap(bytes, start, at - start);
  }

  void skip() {
    skipField(0);
  }

  /** A field's header holds a boolean, which elsewhere takes a byte. */
  private void skipField(int depth) {
    if (type != TRUE && type != FALSE) {
      skipValue(type, depth);
    }
  }

  private void skipValue(int kind, int depth) {
    if (depth > FileLimits.NESTING) {
      throw damaged();
    }
    switch (kind) {
      case TRUE, FALSE, BYTE -> skipBytes(1);
      case INT16, INT32, INT64 -> unsigned();
      case DOUBLE -> skipBytes(Double.BYTES);
      case UUID -> skipBytes(16);
      case BINARY -> skipBytes(unsigned());
      case LIST, SET -> {
        int length = listHeader();
        int elements = type;
        for (int i = 0; i < length; i++) {
          skipValue(elements, depth + 1);
        }
      }
      case MAP -> {
        int length = size(unsigned());
        int kinds = length == 0 ? 0 : next();
        for (int i = 0; i < length; i++) {
          skipValue(kinds >> 4, depth + 1);
          skipValue(kinds & 0xf, depth + 1);
        }
      }
      case STRUCT -> {
        for (int id = field(0); id != 0; id = field(id)) {
          skipField(depth + 1);
        }
      }
      default -> throw damaged();
    }
  }

  private int listHeader() {
    int header = next();
    type = header & 0xf;
    return header >> 4 == 0xf ? size(unsigned()) : header >> 4;
  }

  private void skipBytes(long count) {
    at += size(count);
  }

  /** Checks a length. Each element takes at least a byte. */
  private int size(long length) {
    if (length < 0 || length > end - at) {
      throw damaged();
    }
    return (int) length;
  }

  private long signed() {
    long zigzag = unsigned();
    return (zigzag >>> 1) ^ -(zigzag & 1);
  }

  private long unsigned() {
    long value = 0;
    for (int shift = 0; shift < Long.SIZE; shift += 7) {
      int part = next();
      value |= (long) (part & 0x7f) << shift;
      if (part < 0x80) {
        return value;
      }
    }
    throw damaged();
  }

  private int next() {
    if (at >= end) {
      throw damaged();
    }
    return bytes[at++] & 0xff;
  }
}
