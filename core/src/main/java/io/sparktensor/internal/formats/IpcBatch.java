package io.sparktensor.internal.formats;

import static java.util.Objects.requireNonNull;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.tensor.Shapes;
import java.io.BufferedInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.commons.compress.compressors.lz4.FramedLZ4CompressorInputStream;
import org.apache.commons.compress.compressors.zstandard.ZstdCompressorInputStream;
import org.jspecify.annotations.Nullable;

/** One record batch of an IPC file. Only the columns that are asked for are read. */
public final class IpcBatch implements AutoCloseable {
  private static final int ENTRY_BYTES = 16;
  private static final int LZ4_RATIO = 256;
  private static final int ZSTD_RATIO = 1 << 15;

  private final FileBytes file;
  private final IpcFile.Message message;
  private final FlatTable header;
  private final FileRange.Rows share;
  private final Map<Long, List<IpcArray>> dictionaries;
  private final @Nullable IpcField valuesOf;
  private final Map<IpcField, ArrayEntry> entries = new HashMap<>();
  private final List<ByteRegion> opened = new ArrayList<>();
  private int nodes;
  private int buffers;
  private int views;

  private record ArrayEntry(long length, long nulls, int firstBuffer, int buffers) {}

  /** {@code valuesOf} is the field whose dictionary this batch is, if any. */
  IpcBatch(
      FileBytes file,
      IpcFile.Message message,
      List<IpcField> fields,
      FileRange.Rows share,
      Map<Long, List<IpcArray>> dictionaries,
      @Nullable IpcField valuesOf) {
    this.file = file;
    this.message = message;
    this.header = valuesOf == null ? message.header() : message.header().table(1);
    this.share = share;
    this.dictionaries = dictionaries;
    this.valuesOf = valuesOf;
    long rows = header.number(0, 8, 0);
    if (rows / ZSTD_RATIO > (message.end() - message.body()) * Byte.SIZE) {
      FileLimits.emptyRows(rows);
    }
    for (IpcField field : fields) {
      CorruptFile.check(place(field).length() == rows, "a column is not as long as its batch");
    }
  }

  /** Returns the rows that belong to the split. */
  public FileRange.Rows share() {
    return share;
  }

  public IpcArray column(IpcField field) throws IOException {
    ArrayEntry place = requireNonNull(entries.get(field));
    List<ByteRegion> regions = new ArrayList<>();
    for (int i = 0; i < place.buffers(); i++) {
      // Dictionaries and the text of views are read in any order.
      regions.add(
          region(place.firstBuffer() + i, valuesOf != null || (i > 1 && field.type().isView())));
    }
    if (holdsIndices(field)) {
      return new IpcArray(
          field,
          place.length(),
          place.nulls(),
          regions,
          List.of(),
          List.copyOf(dictionaries.getOrDefault(field.dictionaryId(), List.of())));
    }
    List<IpcArray> children = new ArrayList<>();
    for (IpcField child : field.children()) {
      children.add(column(child));
    }
    return new IpcArray(field, place.length(), place.nulls(), regions, children, null);
  }

  private boolean holdsIndices(IpcField field) {
    return field.isDictionary() && !field.equals(valuesOf);
  }

  private ArrayEntry place(IpcField field) {
    long count = holdsIndices(field) ? 2 : field.buffers();
    if (field.type().isView() && !holdsIndices(field)) {
      count += entry(4, Long.BYTES, views++).getLong();
    }
    CorruptFile.check(
        count >= 0 && count <= header.bufferSize() && (count >= 2 || !field.type().isView()),
        "a batch has too many buffers");
    ByteBuffer node = entry(1, ENTRY_BYTES, nodes++);
    ArrayEntry place = new ArrayEntry(node.getLong(), node.getLong(), buffers, (int) count);
    CorruptFile.check(place.length() >= 0, "an array has a negative length");
    entries.put(field, place);
    buffers += (int) count;
    if (!holdsIndices(field)) {
      field.children().forEach(this::place);
    }
    return place;
  }

  private ByteRegion region(int index, boolean whole) throws IOException {
    ByteBuffer entry = entry(2, ENTRY_BYTES, index);
    long offset = entry.getLong();
    long stored = entry.getLong();
    long start = message.body() + offset;
    CorruptFile.check(
        offset >= 0 && stored >= 0 && stored <= message.end() - start,
        "a buffer lies outside its batch");
    FlatTable compression = stored == 0 ? null : header.optionalTable(3);
    int prefix = compression == null ? 0 : Long.BYTES;
    ByteRegion.Source raw = () -> file.stream(start + prefix, stored - prefix);
    ByteRegion.Source source = raw;
    // A length of -1 marks a buffer that was not worth compressing.
    long length = compression == null ? -1 : file.header(start, prefix).getLong();
    if (compression == null || length == -1) {
      length = stored - prefix;
    } else if (compression.number(0, 1, 0) == 0) {
      FileLimits.expansion(stored, length, LZ4_RATIO);
      source =
          () -> new FramedLZ4CompressorInputStream(new BufferedInputStream(raw.open(), 1 << 16));
    } else {
      FileLimits.expansion(stored, length, ZSTD_RATIO);
      source = () -> new ZstdCompressorInputStream(raw.open());
    }
    ByteRegion region =
        whole ? new ByteRegion(length, source, Shapes.MAX_BYTES) : new ByteRegion(length, source);
    opened.add(region);
    return region;
  }

  private ByteBuffer entry(int field, int width, int index) {
    ByteBuffer entries = header.vector(field, width);
    CorruptFile.check(
        index >= 0 && index < entries.limit() / width, "a batch does not match the schema");
    return entries.position(index * width);
  }

  @Override
  public void close() {
    Failures.closeAll(opened);
  }
}
