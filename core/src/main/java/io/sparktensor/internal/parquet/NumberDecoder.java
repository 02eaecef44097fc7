package io.sparktensor.internal.parquet;

import io.sparktensor.DType;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.nio.ByteBuffer;
import org.apache.parquet.column.Encoding;
import org.apache.parquet.column.values.ValuesReader;
import org.apache.parquet.schema.PrimitiveType;
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName;

/** Decodes the numbers of a column's pages, a run at a time, into little-endian elements. */
@SuppressWarnings("ByteBufferBackingArray") // Its buffers wrap whole arrays.
final class NumberDecoder {
  private static final int BLOCK = 512;

  final int width;

  private final DataPages pages;
  private final PrimitiveTypeName physical;

  /** Narrow integers are stored in 4 bytes. Their low bytes come first, and are the value. */
  private final int storedWidth;

  private final int[] indices = new int[BLOCK];
  private final ByteBuffer value = TensorView.wrap(new byte[Long.BYTES]);

  NumberDecoder(DataPages pages, DType dtype) {
    this.pages = pages;
    physical = pages.column.getPrimitiveType().getPrimitiveTypeName();
    width = dtype.bytes();
    storedWidth = storedWidth(pages.column.getPrimitiveType(), dtype);
    CorruptFile.check(storedWidth >= width, "its " + dtype + " elements are stored as " + physical);
  }

  /** Returns the bytes of a stored value, or 0 if the type cannot hold this dtype. */
  private static int storedWidth(PrimitiveType type, DType dtype) {
    boolean integer = !dtype.isFloating() || dtype == DType.BFLOAT16;
    return switch (type.getPrimitiveTypeName()) {
      case BOOLEAN -> dtype == DType.BOOL ? 1 : 0;
      case INT32 -> integer || dtype == DType.FLOAT16 ? 4 : 0;
      case INT64 -> integer ? 8 : 0;
      case FLOAT -> dtype == DType.FLOAT32 ? 4 : 0;
      case DOUBLE -> dtype == DType.FLOAT64 ? 8 : 0;
      case FIXED_LEN_BYTE_ARRAY -> dtype == DType.FLOAT16 && type.getTypeLength() == 2 ? 2 : 0;
      default -> 0;
    };
  }

  /** Returns the bits of the next value of the current page. */
  long next() throws IOException {
    decode(value.putLong(0, 0), 0, 1);
    return value.getLong(0);
  }

  /** Writes the next values of the current page. */
  void decode(ByteBuffer out, int at, int count) throws IOException {
    ByteBuffer in = pages.values;
    if (pages.indices != null) {
      for (int done = 0; done < count; done += BLOCK) {
        int block = Math.min(BLOCK, count - done);
        pages.indices.read(indices, block);
        lookUp(out, at + done * width, block);
      }
    } else if (pages.encoding == Encoding.PLAIN && physical != PrimitiveTypeName.BOOLEAN) {
      int first = DataPages.consume(in, (long) count * storedWidth);
      if (storedWidth == width && count > 1) {
        out.put(at, in, first, count * width);
      } else {
        for (int i = 0; i < count; i++) {
          copy(in, first + i * storedWidth, out, at + i * width);
        }
      }
    } else if (pages.encoding == Encoding.BYTE_STREAM_SPLIT) {
      // Byte k of every value is in the k-th of equal streams, and the position counts values.
      int stream = pages.valueBytes / storedWidth;
      int first = in.position();
      CorruptFile.check(
          first + (long) count <= in.limit() - pages.valueBytes + stream,
          "a page ends before its values do");
      for (int k = 0; k < width; k++) {
        for (int i = 0; i < count; i++) {
          out.put(at + i * width + k, in.get(first + k * stream + i));
        }
      }
      in.position(first + count);
    } else {
      decodeOneByOne(out, at, count);
    }
  }

  private void lookUp(ByteBuffer out, int at, int count) {
    ByteBuffer dictionary = pages.dictionary;
    int entries = dictionary.limit() / storedWidth;
    int outside = 0;
    for (int i = 0; i < count; i++) {
      outside |= indices[i] | (entries - 1 - indices[i]);
    }
    CorruptFile.check(outside >= 0, "an index lies outside its dictionary");
    if (width == 1 && out.hasArray()) {
      byte[] from = dictionary.array();
      byte[] to = out.array();
      for (int i = 0; i < count; i++) {
        to[at + i] = from[indices[i] * storedWidth];
      }
    } else {
      for (int i = 0; i < count; i++) {
        copy(dictionary, indices[i] * storedWidth, out, at + i * width);
      }
    }
  }

  private void decodeOneByOne(ByteBuffer out, int at, int count) throws IOException {
    for (int i = 0; i < count; i++) {
      ValuesReader reader = pages.reader();
      long bits =
          switch (physical) {
            case BOOLEAN -> reader.readBoolean() ? 1 : 0;
            case INT32 -> reader.readInteger();
            case INT64 -> reader.readLong();
            case FLOAT -> Float.floatToRawIntBits(reader.readFloat());
            case DOUBLE -> Double.doubleToRawLongBits(reader.readDouble());
            default -> TensorView.wrap(reader.readBytes().getBytesUnsafe()).getShort();
          };
      for (int k = 0; k < width; k++) {
        out.put(at + i * width + k, (byte) (bits >> (Byte.SIZE * k)));
      }
    }
  }

  private void copy(ByteBuffer in, int from, ByteBuffer out, int to) {
    switch (width) {
      case 1 -> out.put(to, in.get(from));
      case 2 -> out.putShort(to, in.getShort(from));
      case 4 -> out.putInt(to, in.getInt(from));
      default -> out.putLong(to, in.getLong(from));
    }
  }
}
