package io.sparktensor.internal.formats;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * An Arrow IPC file or stream. It is read here and not into Arrow's vectors, because those that
 * Spark ships lack the codecs, and in Spark 3.5 float16, and need a whole batch in memory.
 */
public final class IpcFile {
  private static final byte[] MAGIC = "ARROW1".getBytes(StandardCharsets.US_ASCII);
  private static final int SCHEMA = 1;
  private static final int DICTIONARY = 2;
  private static final int RECORDS = 3;
  private static final int BLOCK_BYTES = 24;

  private final FileBytes file;
  private final List<IpcField> fields;

  /** Null for a stream, which has no footer. */
  private final @Nullable FlatTable footer;

  /** One message, whose body runs from {@code body} to {@code end}. */
  record Message(long start, long kind, FlatTable header, long body, long end) {}

  public IpcFile(FileBytes file) throws IOException {
    this.file = file;
    FlatTable schema;
    if (hasMagic(0)) {
      long tail = file.size() - MAGIC.length;
      CorruptFile.check(
          tail >= 12 && hasMagic(tail), "it is truncated, or its writer was never closed");
      int length = file.header(tail - 4, 4).getInt();
      footer = FlatTable.root(file.header(tail - 4 - length, length));
      schema = footer.table(1);
    } else {
      Message first = file.size() < 8 || !startsAsStream() ? null : message(0);
      if (first == null || first.kind() != SCHEMA) {
        throw new TensorException(
            "It does not start as an Arrow IPC file or stream does. If it has another format, name that in the option format; write Feather 1 again as version 2.");
      }
      footer = null;
      schema = first.header();
    }
    if (schema.number(0, 2, 0) != 0) {
      throw new TensorException(
          "It is big-endian. Write it again with PyArrow on a little-endian machine.");
    }
    fields = IpcField.of(schema);
  }

  public List<IpcField> fields() {
    return fields;
  }

  /** Where one message of a stream lies. */
  public record Extent(long start, long end, long rows) {}

  /** Lists a stream's schema and batches, without their bodies. It needs the end marker. */
  public List<Extent> extents() throws IOException {
    CorruptFile.check(footer == null, "it is an Arrow file, where a stream is expected");
    List<Extent> extents = new ArrayList<>();
    for (Message next = message(0); next != null; next = message(next.end())) {
      long rows = next.kind() == RECORDS ? next.header().number(0, 8, 0) : 0;
      extents.add(new Extent(next.start(), next.end(), rows));
    }
    return extents;
  }

  public Batches batches(FileRange split, List<IpcField> wanted) throws IOException {
    return new Batches(split, wanted);
  }

  /** Gives the record batches that have rows in a split. */
  public final class Batches {
    private final FileRange split;
    private final Map<Long, IpcField> encoded = new HashMap<>();
    private final Map<Long, List<IpcArray>> dictionaries = new HashMap<>();
    private final Deque<Long> listed = new ArrayDeque<>();
    private long following;

    private Batches(FileRange split, List<IpcField> wanted) throws IOException {
      this.split = split;
      wanted.forEach(this::findDictionaries);
      if (footer == null) {
        following = requireNonNull(message(0)).end();
        return;
      }
      ByteBuffer blocks = footer.vector(2, BLOCK_BYTES);
      for (int at = 0; at < blocks.limit(); at += BLOCK_BYTES) {
        listed.add(blocks.getLong(at));
      }
      blocks = footer.vector(3, BLOCK_BYTES);
      for (int at = 0; at < blocks.limit(); at += BLOCK_BYTES) {
        long start = blocks.getLong(at);
        long length = blocks.getInt(at + 8) + blocks.getLong(at + 16);
        file.require(start, length);
        if (start < split.start() + split.length() && start + length >= split.start()) {
          listed.add(start);
        }
      }
    }

    /** Returns null at the end. */
    public @Nullable IpcBatch next() throws IOException {
      for (Message message = nextMessage(); message != null; message = nextMessage()) {
        if (message.kind() == DICTIONARY) {
          addDictionary(message);
          continue;
        }
        CorruptFile.check(message.kind() == RECORDS, "a message is no record batch");
        FlatTable header = message.header();
        long rows = header.number(0, 8, 0);
        FileRange.Rows share =
            header.optionalTable(3) == null
                ? split.share(rows, message.start(), message.end() - message.start())
                : split.allIfContains(message.start(), rows);
        if (share.from() != share.to()) {
          return new IpcBatch(file, message, fields, share, dictionaries, null);
        }
      }
      return null;
    }

    private @Nullable Message nextMessage() throws IOException {
      if (footer != null) {
        Message message = listed.isEmpty() ? null : message(listed.peek());
        CorruptFile.check(
            (listed.poll() == null) == (message == null), "its footer points at no message");
        return message;
      }
      // The marker at the end of a stream is optional.
      if (following >= Math.min(file.size(), split.start() + split.length())) {
        return null;
      }
      Message message = message(following);
      if (message == null && file.size() - following > Long.BYTES) {
        throw new TensorException(
            "It goes on after the end of its stream. Write each stream to a file of its own.");
      }
      following = message == null ? file.size() : message.end();
      return message;
    }

    private void addDictionary(Message message) throws IOException {
      long id = message.header().number(0, 8, 0);
      IpcField field = encoded.get(id);
      if (field == null) {
        return;
      }
      boolean delta = message.header().number(2, 1, 0) != 0;
      if (!delta || !dictionaries.containsKey(id)) {
        dictionaries.put(id, new ArrayList<>());
      }
      IpcBatch values =
          new IpcBatch(
              file, message, List.of(field), new FileRange.Rows(0, 0), dictionaries, field);
      requireNonNull(dictionaries.get(id)).add(values.column(field));
    }

    private void findDictionaries(IpcField field) {
      if (field.isDictionary()) {
        encoded.put(field.dictionaryId(), field);
      }
      field.children().forEach(this::findDictionaries);
    }
  }

  /** Returns null for the marker that ends a stream. */
  private @Nullable Message message(long start) throws IOException {
    long at = start + 4;
    int length = file.header(start, 4).getInt();
    if (length == -1) {
      length = file.header(at, 4).getInt();
      at += 4;
    }
    if (length == 0) {
      return null;
    }
    FlatTable message = FlatTable.root(file.header(at, length));
    long bodyLength = message.number(3, 8, 0);
    file.require(at + length, bodyLength);
    return new Message(
        start, message.number(1, 1, 0), message.table(2), at + length, at + length + bodyLength);
  }

  /** Streams from before Arrow 0.15 start with the length, and no marker. */
  private boolean startsAsStream() throws IOException {
    int first = file.header(0, 4).getInt();
    return first == -1 || (first > 0 && first < file.size() && first % 8 == 4);
  }

  private boolean hasMagic(long at) throws IOException {
    return file.size() >= MAGIC.length
        && Arrays.equals(file.header(at, MAGIC.length).array(), MAGIC);
  }
}
