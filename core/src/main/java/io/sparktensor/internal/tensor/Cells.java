package io.sparktensor.internal.tensor;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;

/** The stored form of one tensor, as docs/reference/formats.md specifies it. */
public final class Cells {
  private static final byte MAGIC = (byte) 0xD4;
  private static final byte VERSION = 1;
  private static final int PREFIX = 4;

  /** A dtype's stored code is its index here, so this list only ever grows at the end. */
  private static final List<DType> CODES =
      List.of(
          DType.BOOL,
          DType.INT8,
          DType.INT16,
          DType.INT32,
          DType.INT64,
          DType.UINT8,
          DType.UINT16,
          DType.UINT32,
          DType.UINT64,
          DType.FLOAT16,
          DType.BFLOAT16,
          DType.FLOAT32,
          DType.FLOAT64);

  private static final int[] CODE_OF =
      Arrays.stream(DType.values()).mapToInt(CODES::indexOf).toArray();

  private Cells() {}

  @SuppressWarnings("EnumOrdinal") // It is asked for every cell.
  public static int codeOf(DType dtype) {
    return CODE_OF[dtype.ordinal()];
  }

  public static DType dtypeOf(int code) {
    return CODES.get(code);
  }

  /** Returns the cell of a tensor. A tensor that came from a cell gives that array back. */
  public static byte[] encode(TensorView view) {
    if (isWholeCell(view)) {
      return view.buffer().array();
    }
    TensorView cell = allocate(view.dtype(), view.shape());
    view.copyTo(cell.buffer(), cell.offset());
    return cell.buffer().array();
  }

  /** Returns the tensor in a form that owns its memory and that {@link #encode} need not copy. */
  public static TensorView own(TensorView view) {
    return isWholeCell(view) ? view : viewOfCell(view.dtype(), view.shape(), encode(view));
  }

  /** Returns zeros that follow a cell's header, for the caller to fill. */
  public static TensorView allocate(DType dtype, int[] shape) {
    byte[] cell =
        HeapGuard.allocate(headerSize(shape.length) + Shapes.size(dtype, shape) * dtype.bytes());
    TensorView view = viewOfCell(dtype, shape, cell);
    writeHeader(dtype, shape, view.buffer());
    return view;
  }

  public static void writeHeader(DType dtype, int[] shape, ByteBuffer cell) {
    cell.putInt(0, prefix(dtype, shape.length));
    for (int axis = 0; axis < shape.length; axis++) {
      cell.putInt(headerSize(axis), shape[axis]);
    }
  }

  public static void writeHeader(RowPointer row, ByteBuffer target, int at) {
    target.putInt(at, prefix(row.dtype, row.rank));
    for (int axis = 0; axis < row.rank; axis++) {
      target.putInt(at + headerSize(axis), row.dims[axis]);
    }
  }

  /** Returns a view of the cell, which must not change afterwards. */
  public static TensorView decode(byte[] cell) {
    RowPointer pointer = new RowPointer();
    locate(TensorView.wrap(cell), 0, cell.length, pointer);
    return pointer.view();
  }

  /** Checks the header of the cell at {@code start} and points {@code pointer} at its elements. */
  public static void locate(ByteBuffer buffer, int start, int length, RowPointer pointer) {
    if (length < PREFIX || buffer.get(start) != MAGIC) {
      throw damaged("its " + length + " bytes do not start with a tensor header");
    }
    int version = Byte.toUnsignedInt(buffer.get(start + 1));
    int code = Byte.toUnsignedInt(buffer.get(start + 2));
    int rank = Byte.toUnsignedInt(buffer.get(start + 3));
    if (version != VERSION || code >= CODES.size()) {
      throw new TensorException(
          "A tensor cell has format version %d and dtype code %d, but this release reads version %d with codes 0 to %d. Upgrade spark-tensor; if none wrote it, the cell is damaged."
              .formatted(version, code, VERSION, CODES.size() - 1));
    }
    int header = headerSize(rank);
    if (rank > TensorSpec.MAX_RANK || header > length) {
      throw damaged("it claims " + rank + " axes in " + length + " bytes");
    }
    DType dtype = CODES.get(code);
    long bytes = dtype.bytes();
    boolean empty = false;
    for (int axis = 0; axis < rank; axis++) {
      int dim = buffer.getInt(start + headerSize(axis));
      pointer.dims[axis] = dim;
      empty |= dim == 0;
      bytes *= Math.max(dim, 1);
      if (dim < 0 || bytes > Shapes.MAX_BYTES) {
        throw damaged("axis " + axis + " has the impossible length " + dim);
      }
    }
    int expected = empty ? 0 : (int) bytes;
    pointer.rank = rank;
    pointer.point(dtype, buffer, start + header, expected / dtype.bytes());
    if (expected != length - header) {
      throw damaged(
          "%s needs %d bytes of data, and it has %d".formatted(pointer, expected, length - header));
    }
  }

  @SuppressWarnings("ByteBufferBackingArray") // A cell wraps a whole array.
  private static boolean isWholeCell(TensorView view) {
    int[] shape = view.shape();
    ByteBuffer buffer = view.buffer();
    int header = headerSize(shape.length);
    if (!view.isPacked()
        || !buffer.hasArray()
        || buffer.array().length != buffer.capacity()
        || view.offset() != header
        || buffer.capacity() != header + view.byteSize()
        || buffer.getInt(0) != prefix(view.dtype(), shape.length)) {
      return false;
    }
    for (int axis = 0; axis < shape.length; axis++) {
      if (buffer.getInt(headerSize(axis)) != shape[axis]) {
        return false;
      }
    }
    return true;
  }

  private static TensorView viewOfCell(DType dtype, int[] shape, byte[] cell) {
    return new TensorView(
        dtype, shape, TensorView.wrap(cell), headerSize(shape.length), Lease.FOREVER);
  }

  private static int prefix(DType dtype, int rank) {
    return Byte.toUnsignedInt(MAGIC) | VERSION << 8 | codeOf(dtype) << 16 | rank << 24;
  }

  public static int headerSize(int rank) {
    return PREFIX + rank * Integer.BYTES;
  }

  private static TensorException damaged(String detail) {
    return new TensorException(
        "A tensor cell is damaged: "
            + detail
            + ". Write it again from its source, or read the column as binary if it holds no tensors.");
  }
}
