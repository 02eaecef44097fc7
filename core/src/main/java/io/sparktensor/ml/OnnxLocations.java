package io.sparktensor.ml;

import static java.util.Objects.requireNonNull;

import java.io.BufferedInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.SortedSet;
import java.util.TreeSet;

/**
 * Finds the files that an ONNX graph names for its weights. ONNX Runtime 1.21 reads any path that a
 * tensor names. This follows the protobuf's fields and skips the rest, so no weights reach the
 * heap.
 */
final class OnnxLocations {
  /** For each message of onnx.proto, the fields that lead to a tensor's {@code external_data}. */
  private static final Map<String, Map<Integer, String>> FIELDS =
      Map.of(
          "model", Map.of(7, "graph", 20, "training", 25, "function"),
          "training", Map.of(1, "graph", 2, "graph"),
          "function", Map.of(7, "node", 11, "attribute"),
          "graph", Map.of(1, "node", 5, "tensor", 15, "sparse"),
          "node", Map.of(5, "attribute"),
          "attribute",
              Map.of(
                  5, "tensor", 6, "graph", 10, "tensor", 11, "graph", 22, "sparse", 23, "sparse"),
          "sparse", Map.of(1, "tensor", 2, "tensor"),
          "tensor", Map.of(13, "entry"),
          "entry", Map.of(1, "key", 2, "value"));

  private static final int VARINT = 0;
  private static final int FIXED_64 = 1;
  private static final int DELIMITED = 2;
  private static final int FIXED_32 = 5;

  /** Protobuf's own limit. */
  private static final int MAX_DEPTH = 100;

  private static final int MAX_TEXT_BYTES = 4096;

  private final InputStream in;
  private final SortedSet<String> found = new TreeSet<>();
  private long position;

  private OnnxLocations(InputStream in) {
    this.in = new BufferedInputStream(in);
  }

  /**
   * Reads a graph of {@code size} bytes.
   *
   * @throws IOException also if it is no protobuf
   */
  static SortedSet<String> of(InputStream graph, long size) throws IOException {
    OnnxLocations reader = new OnnxLocations(graph);
    reader.message("model", size, 0);
    return reader.found;
  }

  private void message(String kind, long end, int depth) throws IOException {
    if (depth > MAX_DEPTH) {
      throw new IOException("its messages are nested too deeply");
    }
    Map<Integer, String> fields = requireNonNull(FIELDS.get(kind));
    Map<String, String> texts = new HashMap<>();
    while (position < end) {
      long tag = varint();
      long size = sizeAfter(tag);
      if (size < 0 || size > end - position) {
        throw new EOFException("a field is cut short");
      }
      String inner = (tag & 7) == DELIMITED ? fields.get((int) (tag >>> 3)) : null;
      if (inner == null) {
        skip(size);
      } else if (FIELDS.containsKey(inner)) {
        message(inner, position + size, depth + 1);
      } else {
        texts.put(inner, text(size));
      }
    }
    if (texts.getOrDefault("key", "").equals("location")) {
      found.add(texts.getOrDefault("value", ""));
    }
  }

  /** Reads any number that follows a tag, and returns how many bytes of its field are left. */
  private long sizeAfter(long tag) throws IOException {
    return switch (tag >>> 32 == 0 ? (int) (tag & 7) : -1) {
      case VARINT -> {
        varint();
        yield 0;
      }
      case FIXED_64 -> Long.BYTES;
      case DELIMITED -> varint();
      case FIXED_32 -> Integer.BYTES;
      default -> throw new IOException("a field has an unknown tag");
    };
  }

  private long varint() throws IOException {
    long value = 0;
    for (int shift = 0; shift < Long.SIZE; shift += 7) {
      int next = in.read();
      if (next < 0) {
        break;
      }
      position++;
      value |= (long) (next & 0x7F) << shift;
      if (next < 0x80) {
        return value;
      }
    }
    throw new EOFException("a number is cut short");
  }

  /** Returns only the start of a text that is longer than any path. */
  private String text(long size) throws IOException {
    byte[] start = in.readNBytes((int) Math.min(size, MAX_TEXT_BYTES));
    position += start.length;
    skip(size - start.length);
    return new String(start, StandardCharsets.UTF_8);
  }

  private void skip(long count) throws IOException {
    in.skipNBytes(count);
    position += count;
  }
}
