package io.sparktensor.internal.formats;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Rearrange;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * An array in an npy, npz or safetensors file. Its first axis is the row.
 *
 * @param length its bytes, which must be what its shape needs
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared.
public record StoredArray(
    Element element,
    long[] shape,
    boolean fortran,
    long length,
    ByteRegion.Source data,
    Storage storage) {
  /** A row of a Fortran array is spread over all of it, so rows are gathered in blocks. */
  private static final int BLOCK_BYTES = 128 << 20;

  /** The type of the elements. NumPy's strings have a width and no dtype. */
  public record Element(@Nullable DType dtype, int width, boolean unicode, ByteOrder order) {
    static Element of(DType dtype, ByteOrder order) {
      return new Element(dtype, dtype.bytes(), false, order);
    }
  }

  enum Storage {
    PLAIN,
    /** Its stream verifies a checksum if it is read to its end with no gap. */
    CHECKSUMMED,
    COMPRESSED
  }

  public StoredArray {
    BigInteger needed =
        Arrays.stream(shape)
            .mapToObj(BigInteger::valueOf)
            .reduce(BigInteger.valueOf(element.width()), BigInteger::multiply);
    if (needed.compareTo(BigInteger.valueOf(length)) > 0) {
      throw CorruptFile.truncated(
          needed.min(BigInteger.valueOf(Long.MAX_VALUE)).longValue(), length);
    }
    if (needed.longValue() < length) {
      throw new TensorException(
          "It has %d bytes after its array, as when several are saved to one open file. Save each to its own, or all to an npz."
              .formatted(length - needed.longValue()));
    }
    fortran = fortran && shape.length > 1;
    if (fortran && storage == Storage.COMPRESSED && length > Shapes.MAX_BYTES) {
      throw new TensorException(
          "A compressed array in Fortran order is over the limit of 2 GiB. Save np.ascontiguousarray of it.");
    }
  }

  /** Returns the same array as one row. */
  public StoredArray asOneRow() {
    long[] wider = LongStream.concat(LongStream.of(1), Arrays.stream(shape)).toArray();
    return new StoredArray(element, wider, fortran, length, data, storage);
  }

  public long rows() {
    if (shape.length == 0) {
      throw new TensorException(
          "An array with no axis has no rows. Leave it out with the option columns, or read each array as one cell with wholeFile.");
    }
    if (length == 0) {
      FileLimits.emptyRows(shape[0]);
    }
    return shape[0];
  }

  public int[] rowShape() {
    rows();
    if (element.dtype() == null && shape.length > 1) {
      throw new TensorException(
          "Strings can be read only as an array with one axis. Leave this one out with the option columns.");
    }
    if (Arrays.stream(shape).skip(1).anyMatch(axis -> axis > Integer.MAX_VALUE)) {
      throw Shapes.tooLarge("A row of an array of " + Arrays.toString(shape));
    }
    int[] row = Arrays.stream(shape).skip(1).mapToInt(axis -> (int) axis).toArray();
    Shapes.size(Objects.requireNonNullElse(element.dtype(), DType.UINT8), row);
    return row;
  }

  /** Returns the rows of a split. No task can start inside a compressed array, so one reads all. */
  public static FileRange.Rows share(
      FileRange split, long fileSize, long rows, List<StoredArray> arrays) {
    return arrays.stream().anyMatch(array -> array.storage == Storage.COMPRESSED)
        ? split.allIfContains(0, rows)
        : split.share(rows, 0, fileSize);
  }

  public Reader read(FileRange.Rows range) {
    return new Reader(range);
  }

  /** Gives the rows of a range in turn. */
  public final class Reader implements AutoCloseable {
    private final int[] rowShape = rowShape();
    private final ByteRegion region = new ByteRegion(length, data);
    private final long end;
    private final boolean skips;
    private long row;
    private @Nullable TensorView block;
    private long blockStart;

    private Reader(FileRange.Rows range) {
      row = range.from();
      end = range.to();
      skips = row > 0 || (fortran && shape[0] > 1);
    }

    /** Returns the next row, already behind a cell's header. */
    public TensorView next() throws IOException {
      TensorView cell = Cells.allocate(requireNonNull(element.dtype()), rowShape);
      if (fortran && cell.size() > 0) {
        if (block == null || row == blockStart + block.shape()[0]) {
          block = gather(cell);
        }
        block.at((int) (row - blockStart)).copyTo(cell.buffer(), cell.offset());
      } else {
        region.copy(row * cell.byteSize(), cell.buffer().array(), cell.offset(), cell.byteSize());
      }
      advance();
      return RawElements.normalize(cell, element.order());
    }

    /** Returns a {@code String} or a {@code byte[]}, without the zeros that NumPy pads it with. */
    public Object nextString() throws IOException {
      byte[] bytes = region.bytes(row * element.width(), element.width());
      advance();
      int used = bytes.length;
      while (used > 0 && bytes[used - 1] == 0) {
        used--;
      }
      if (!element.unicode()) {
        return Arrays.copyOf(bytes, used);
      }
      int[] codePoints = new int[(used + 3) / 4];
      ByteBuffer.wrap(bytes).order(element.order()).asIntBuffer().get(codePoints);
      CorruptFile.check(
          Arrays.stream(codePoints).allMatch(Character::isValidCodePoint), "a string is no UTF-32");
      return new String(codePoints, 0, codePoints.length);
    }

    /** The reader of the last row verifies the checksum, by a second pass if it has skipped. */
    private void advance() throws IOException {
      if (++row == shape[0] && storage == Storage.CHECKSUMMED && skips) {
        try (InputStream in = data.open()) {
          in.transferTo(OutputStream.nullOutputStream());
          CorruptFile.check(in.read() < 0, "an array is longer than declared");
        }
      }
    }

    private TensorView gather(TensorView cell) throws IOException {
      int count = (int) Math.min(end - row, Math.max(1, BLOCK_BYTES / cell.byteSize()));
      int[] logical = Shapes.prepend(count, rowShape);
      int[] reversed = new int[logical.length];
      Arrays.setAll(reversed, axis -> logical[logical.length - 1 - axis]);
      TensorView stored = TensorView.allocate(cell.dtype(), reversed);
      int run = count * element.width();
      for (int i = 0; i < cell.size(); i++) {
        region.copy((i * shape[0] + row) * element.width(), stored.buffer().array(), i * run, run);
      }
      blockStart = row;
      return Rearrange.transpose(stored, null);
    }

    @Override
    public void close() throws IOException {
      region.close();
    }
  }
}
