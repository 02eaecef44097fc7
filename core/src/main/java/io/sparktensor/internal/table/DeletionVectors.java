package io.sparktensor.internal.table;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.TensorException;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.NoSuchFileException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.IntStream;
import java.util.zip.CRC32;
import org.roaringbitmap.RoaringBitmap;

/** Reads Delta's deletion vectors, each of which lists the deleted rows of one data file. */
final class DeletionVectors {
  private static final int PORTABLE = 1681511377;

  /** The format before the portable one. It has a size in place of each key. */
  private static final int NATIVE = 1681511376;

  private static final int UUID_LETTERS = 20;
  private static final String Z85 =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";

  private DeletionVectors() {}

  /** Returns the deleted rows of the files that have some, by their paths. */
  static Map<String, RowSet> read(ListableFolder table, List<DeltaLog.Add> adds) {
    Map<String, RowSet> deleted = new HashMap<>();
    Map<String, List<DeltaLog.Add>> byFile = new LinkedHashMap<>();
    for (DeltaLog.Add add : adds) {
      JsonNode vector = add.deletionVector();
      try {
        if (vector.path("storageType").asText().equals("i")) {
          deleted.put(add.path(), bitmap(inline(vector), vector));
        } else if (vector.isObject()) {
          byFile.computeIfAbsent(path(vector), unused -> new ArrayList<>()).add(add);
        }
      } catch (IllegalArgumentException e) {
        throw DeltaLog.refusal(
            table,
            "has a damaged deletion vector for %s in its log: %s"
                .formatted(add.path(), e.getMessage()),
            "Copy it again.");
      }
    }
    Locations files = Locations.of(table, List.copyOf(byFile.keySet()));
    List<List<DeltaLog.Add>> users = List.copyOf(byFile.values());
    RetryingFolder.inParallel(
            IntStream.range(0, users.size()).boxed().toList(),
            i -> readFile(files.folder(), files.names().get(i), users.get(i)))
        .forEach(deleted::putAll);
    return deleted;
  }

  private static Map<String, RowSet> readFile(
      ListableFolder folder, String name, List<DeltaLog.Add> adds) {
    return RetryingFolder.request(
        folder,
        name,
        () -> {
          ByteBuffer file;
          try (InputStream in = folder.open(name)) {
            file = ByteBuffer.wrap(in.readAllBytes());
          } catch (FileNotFoundException | NoSuchFileException e) {
            throw DeltaLog.vacuumed();
          }
          Map<String, RowSet> deleted = new HashMap<>();
          for (DeltaLog.Add add : adds) {
            JsonNode vector = add.deletionVector();
            try {
              deleted.put(add.path(), bitmap(stored(file, vector), vector));
            } catch (IllegalArgumentException e) {
              throw new TensorException(
                  "The deletion vector for %s is damaged: %s. Copy the table again."
                      .formatted(add.path(), e.getMessage()),
                  e);
            }
          }
          return deleted;
        });
  }

  private static String path(JsonNode vector) {
    String kind = vector.path("storageType").asText();
    String text = vector.path("pathOrInlineDv").asText();
    if (kind.equals("p")) {
      return Partitions.unquoted(text);
    }
    require(kind.equals("u"), "its storage type is \"" + kind + "\"");
    int prefix = text.length() - UUID_LETTERS;
    require(prefix >= 0, "its text is no UUID");
    ByteBuffer id = fromZ85(text.substring(prefix));
    return "%sdeletion_vector_%s.bin"
        .formatted(
            prefix == 0 ? "" : text.substring(0, prefix) + "/",
            new UUID(id.getLong(), id.getLong()));
  }

  private static ByteBuffer inline(JsonNode vector) {
    ByteBuffer padded = fromZ85(vector.path("pathOrInlineDv").asText());
    int size = vector.path("sizeInBytes").asInt();
    requireCount(Math.min(padded.limit(), Math.max(0, size)), size, "bytes");
    return padded.slice(0, size);
  }

  private static ByteBuffer fromZ85(String text) {
    require(text.length() % 5 == 0, "its text is no Z85");
    ByteBuffer bytes = ByteBuffer.allocate(text.length() / 5 * 4);
    for (int start = 0; start < text.length(); start += 5) {
      long word = 0;
      for (int i = start; i < start + 5; i++) {
        int digit = Z85.indexOf(text.charAt(i));
        word = word * Z85.length() + digit;
        require(digit >= 0 && (word >> Integer.SIZE) == 0, "its text is no Z85");
      }
      bytes.putInt((int) word);
    }
    return bytes.flip();
  }

  /** Cuts one vector from a file, where it lies between its size and its checksum. */
  private static ByteBuffer stored(ByteBuffer file, JsonNode vector) {
    int at = Math.max(1, vector.path("offset").asInt());
    int size = vector.path("sizeInBytes").asInt();
    require(
        size >= 0 && 2L * Integer.BYTES + at + size <= file.limit(),
        "the file ends after " + file.limit() + " bytes");
    require(file.get(0) == 1, "the file has the format " + file.get(0) + ", and not 1");
    requireCount(file.getInt(at), size, "bytes");
    CRC32 checksum = new CRC32();
    checksum.update(file.slice(at + Integer.BYTES, size));
    require(
        (int) checksum.getValue() == file.getInt(at + Integer.BYTES + size),
        "its checksum is wrong");
    return file.slice(at + Integer.BYTES, size);
  }

  private static RowSet bitmap(ByteBuffer in, JsonNode vector) {
    int magic = in.limit() < 2 * Integer.BYTES ? 0 : in.order(ByteOrder.LITTLE_ENDIAN).getInt();
    // The protocol's example is in the native format, and big-endian.
    if (magic == Integer.reverseBytes(NATIVE)) {
      in.order(ByteOrder.BIG_ENDIAN);
    } else {
      require(magic == PORTABLE || magic == NATIVE, "it starts with no known magic number");
    }
    RoaringBitmap rows = new RoaringBitmap();
    boolean isBeyond = false;
    try {
      long buckets = magic == PORTABLE ? in.getLong() : in.getInt();
      for (long number = 0; number < buckets; number++) {
        int keyOrSize = in.getInt();
        RoaringBitmap bucket = new RoaringBitmap();
        bucket.deserialize(in.slice());
        in.position(in.position() + bucket.serializedSizeInBytes());
        isBeyond |= (magic == PORTABLE ? keyOrSize : number) != 0 && !bucket.isEmpty();
        rows.or(bucket);
      }
    } catch (IOException | RuntimeException e) {
      throw new IllegalArgumentException("it is no Roaring bitmap", e);
    }
    require(!isBeyond, "it has rows beyond 2^32");
    requireCount(rows.getLongCardinality(), vector.path("cardinality").asLong(), "rows");
    return new RowSet(rows);
  }

  private static void requireCount(long found, long logged, String unit) {
    require(found == logged, "it has %d %s, and %d in the log".formatted(found, unit, logged));
  }

  private static void require(boolean valid, String problem) {
    if (!valid) {
      throw new IllegalArgumentException(problem);
    }
  }
}
