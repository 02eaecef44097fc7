package io.sparktensor.spark.internal.parquet;

import io.sparktensor.DType;
import io.sparktensor.internal.files.Damage;
import io.sparktensor.internal.files.ForeignTensor;
import io.sparktensor.internal.tensor.View;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.apache.parquet.column.ColumnDescriptor;
import org.apache.parquet.column.Encoding;
import org.apache.parquet.column.page.PageReadStore;
import org.apache.parquet.column.values.ValuesReader;
import org.apache.parquet.schema.MessageType;
import org.apache.parquet.schema.PrimitiveType;
import org.apache.parquet.schema.Type;

/** Reads one list of numbers per row, straight into the bytes of a tensor. */
final class ListLeaf {

  private final Pages pages;
  private final PrimitiveType.PrimitiveTypeName physical;
  private final int width;

  /** Narrow integers are stored in 4 bytes. Their low bytes come first, and are the value. */
  private final int storedWidth;

  private final int rowLevel;
  private final int emptyLevel;
  private final int valueLevel;

  ListLeaf(MessageType schema, ColumnDescriptor column, DType dtype, PageReadStore group)
      throws IOException {
    String[] path = column.getPath();
    Damage.check(column.getMaxRepetitionLevel() == 1, "a tensor is not stored as one list");
    int depth = 1;
    while (!schema.getType(Arrays.copyOf(path, depth)).isRepetition(Type.Repetition.REPEATED)) {
      depth++;
    }
    rowLevel = depth == 1 ? 0 : schema.getMaxDefinitionLevel(path[0]);
    emptyLevel = schema.getMaxDefinitionLevel(Arrays.copyOf(path, depth)) - 1;
    valueLevel = column.getMaxDefinitionLevel();
    physical = column.getPrimitiveType().getPrimitiveTypeName();
    width = dtype.bytes();
    storedWidth = storedWidth(column.getPrimitiveType(), dtype);
    Damage.check(storedWidth >= width, "its " + dtype + " elements are stored as " + physical);
    pages = new Pages(column, group.getPageReader(column));
  }

  /** Returns 0 for a type that cannot be this dtype's. */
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

  /** Passes the next row if it is null. Call this before each {@link #read}. */
  boolean skipNull() throws IOException {
    Damage.check(pages.advance() && pages.repetitions.peek() == 0, "a column has too few rows");
    boolean isNull = pages.definitions.peek() < rowLevel;
    if (isNull) {
      skip(1);
    }
    return isNull;
  }

  /** Reads the next row into a heap tensor, and returns its length, whether or not that fits. */
  long read(View into) throws IOException {
    int level = pages.definitions.peek();
    skip(1);
    if (level == emptyLevel) {
      return 0;
    }
    if (level != valueLevel) {
      throw ForeignTensor.nullElement();
    }
    long count = 0;
    int run = 1;
    do {
      while (pages.left > 0 && pages.repetitions.peek() != 0) {
        if (pages.definitions.peek() != valueLevel) {
          throw ForeignTensor.nullElement();
        }
        int more = Math.min(pages.left, Math.min(pages.repetitions.run(), pages.definitions.run()));
        skip(more);
        run += more;
      }
      if (count + run <= into.size()) {
        decode(into.buffer(), into.offset() + (int) count * width, run);
      }
      count += run;
      run = 0;
      // In version 1, a row may go on in the next page.
    } while (pages.left == 0 && pages.advance());
    return count;
  }

  private void skip(int entries) {
    pages.repetitions.skip(entries);
    pages.definitions.skip(entries);
    pages.left -= entries;
  }

  private void decode(ByteBuffer out, int at, int count) throws IOException {
    Runs indices = pages.indices;
    ByteBuffer in = pages.values;
    if (indices != null) {
      int entries = pages.dictionary.limit() / storedWidth;
      for (int i = 0; i < count; i++) {
        int index = indices.next();
        Damage.check(index >= 0 && index < entries, "an index lies outside its dictionary");
        copy(pages.dictionary, index * storedWidth, out, at + i * width);
      }
    } else if (pages.encoding == Encoding.PLAIN
        && physical != PrimitiveType.PrimitiveTypeName.BOOLEAN) {
      ByteBuffer plain = Pages.take(in, (long) count * storedWidth);
      if (storedWidth == width) {
        out.put(at, plain, 0, plain.limit());
      } else {
        for (int i = 0; i < count; i++) {
          copy(plain, i * storedWidth, out, at + i * width);
        }
      }
    } else if (pages.encoding == Encoding.BYTE_STREAM_SPLIT) {
      // Byte k of every value is in the k-th of equal streams, and the position counts values.
      int stream = pages.valueBytes / storedWidth;
      int first = in.position();
      Damage.check(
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

  private void decodeOneByOne(ByteBuffer out, int at, int count) throws IOException {
    ByteBuffer value = View.wrap(new byte[Long.BYTES]);
    for (int i = 0; i < count; i++) {
      ValuesReader reader = pages.reader();
      switch (physical) {
        case BOOLEAN -> value.put(0, (byte) (reader.readBoolean() ? 1 : 0));
        case INT32 -> value.putInt(0, reader.readInteger());
        case INT64 -> value.putLong(0, reader.readLong());
        case FLOAT -> value.putFloat(0, reader.readFloat());
        case DOUBLE -> value.putDouble(0, reader.readDouble());
        default -> value.put(0, reader.readBytes().getBytesUnsafe());
      }
      copy(value, 0, out, at + i * width);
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
