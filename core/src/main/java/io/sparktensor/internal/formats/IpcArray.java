package io.sparktensor.internal.formats;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.nio.ByteOrder;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One array of a record batch, in Arrow's columnar layout. */
public final class IpcArray {
  /** The most elements that take no bytes, such as nulls, that the lists of one batch may claim. */
  private static final int MOST_EMPTY_ELEMENTS = 1 << 24;

  private static final int INLINE_BYTES = 12;

  private final IpcField field;
  private final long length;
  private final boolean hasNulls;
  private final List<ByteRegion> buffers;
  private final List<IpcArray> children;
  private final @Nullable List<IpcArray> dictionary;
  private final @Nullable DType dtype;
  private final int width;

  /** A position in the values of a dictionary. */
  public record Entry(IpcArray values, long index) {}

  IpcArray(
      IpcField field,
      long length,
      long nulls,
      List<ByteRegion> buffers,
      List<IpcArray> children,
      @Nullable List<IpcArray> dictionary) {
    this.field = field;
    this.length = length;
    this.hasNulls = nulls != 0;
    this.buffers = buffers;
    this.children = children;
    this.dictionary = dictionary;
    this.dtype = dictionary == null ? field.dtype() : field.indexType();
    this.width = dictionary == null ? field.width() : field.indexType().bytes();
    CorruptFile.check(length <= capacity(), "an array is longer than its buffers");
    CorruptFile.check(
        !(field.type().isList() || field.type() == IpcType.MAP)
            || children.stream()
                .allMatch(
                    child ->
                        child.length <= MOST_EMPTY_ELEMENTS || child.capacity() < Long.MAX_VALUE),
        "lists claim millions of elements with no data");
  }

  /** Returns how many values the buffers can hold, or the largest long if values take no room. */
  private long capacity() {
    if (field.type() == IpcType.BOOL && dictionary == null) {
      return Math.min(buffers.get(1).length(), Long.MAX_VALUE / 16) * Byte.SIZE;
    }
    if (width > 0) {
      return buffers.get(1).length() / width;
    }
    if (field.type() == IpcType.STRUCT || field.type() == IpcType.FIXED_SIZE_LIST) {
      int each = field.type() == IpcType.STRUCT ? 1 : field.fixedSize();
      return children.stream()
          .filter(child -> each > 0 && child.capacity() < Long.MAX_VALUE)
          .mapToLong(child -> child.length / each)
          .min()
          .orElse(Long.MAX_VALUE);
    }
    return field.type() == IpcType.NULL || field.type() == IpcType.FIXED_SIZE_BINARY
        ? Long.MAX_VALUE
        : buffers.get(1).length() / field.type().offsetBytes();
  }

  public IpcField field() {
    return field;
  }

  public List<IpcArray> children() {
    return children;
  }

  public boolean hasNulls() {
    return hasNulls;
  }

  public boolean isDictionary() {
    return dictionary != null;
  }

  public void requireRange(long from, int count) {
    CorruptFile.check(from >= 0 && from <= length - count, "an index lies outside its array");
  }

  public boolean isNull(long index) throws IOException {
    requireRange(index, 1);
    return buffers.isEmpty() || (hasNulls && !buffers.get(0).bit(index));
  }

  /** Returns where a value of a dictionary-encoded array lies in its dictionary. */
  public Entry lookUp(long index) throws IOException {
    long key = integer(index);
    key =
        requireNonNull(dtype).isSignedInteger()
            ? key
            : key & (-1L >>> (Long.SIZE - Byte.SIZE * width));
    for (IpcArray part : requireNonNull(dictionary)) {
      if (key < part.length) {
        return new Entry(part, key);
      }
      key -= part.length;
    }
    throw CorruptFile.of("an index lies outside its dictionary");
  }

  /** Returns a value of at most 8 bytes, as a signed integer. */
  public long integer(long index) throws IOException {
    return buffers.get(1).integer(index * width, width);
  }

  /** Copies values of a fixed width as they are stored. */
  public void copyTo(long from, int count, byte[] into, int offset) throws IOException {
    buffers.get(1).copy(from * width, into, offset, count * width);
  }

  /** Returns a string, a binary or any value of a fixed width. */
  public byte[] bytes(long index) throws IOException {
    ByteRegion values = buffers.get(1);
    if (field.type().isView()) {
      long size = values.integer(index * width, 4);
      if (size <= INLINE_BYTES) {
        return values.bytes(index * width + 4, size);
      }
      long buffer = 2 + values.integer(index * width + 8, 4);
      CorruptFile.check(buffer >= 2 && buffer < buffers.size(), "a view names no buffer");
      return buffers.get((int) buffer).bytes(values.integer(index * width + 12, 4), size);
    }
    if (buffers.size() == 2) {
      return values.bytes(index * width, width);
    }
    long start = start(index);
    return buffers.get(2).bytes(start, start(index + 1) - start);
  }

  /** Returns where a list starts in the child array. */
  public long start(long index) throws IOException {
    int bytes = field.type().offsetBytes();
    return field.type() == IpcType.FIXED_SIZE_LIST
        ? index * field.fixedSize()
        : buffers.get(1).integer(index * bytes, bytes);
  }

  /** Returns the length of a list that starts at {@code start}. */
  public int count(long index, long start) throws IOException {
    long end = start(index + 1);
    CorruptFile.check(
        start >= 0 && start <= end && end <= children.get(0).length,
        "a list lies outside its values");
    if (end - start > Shapes.MAX_BYTES) {
      throw Shapes.tooLarge("A list of " + (end - start) + " elements");
    }
    return (int) (end - start);
  }

  /** Returns the numbers or booleans from {@code start} as a cell, which they must fill. */
  public TensorView elements(long start, int[] shape) throws IOException {
    TensorView cell = Cells.allocate(requireNonNull(dtype), shape);
    for (int i = 0; hasNulls && i < cell.size(); i++) {
      if (isNull(start + i)) {
        throw ForeignTensor.nullElement();
      }
    }
    if (field.type() == IpcType.BOOL) {
      for (int i = 0; i < cell.size(); i++) {
        cell.buffer().put(cell.offset() + i, (byte) (buffers.get(1).bit(start + i) ? 1 : 0));
      }
      return cell;
    }
    copyTo(start, cell.size(), cell.buffer().array(), cell.offset());
    return RawElements.normalize(cell, ByteOrder.LITTLE_ENDIAN);
  }
}
