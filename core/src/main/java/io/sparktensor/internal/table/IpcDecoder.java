package io.sparktensor.internal.table;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.IpcArray;
import io.sparktensor.internal.formats.IpcField;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.math.BigInteger;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;

/**
 * Copies the values of an Arrow IPC array into a block's column, for tables and for the data source
 * alike. The column must have the type that {@link IpcTypes#field} gives.
 */
public final class IpcDecoder {
  private final boolean takesRuns;
  private final Values values;

  /** Adds values that are not null. Only numbers and lists get several at a time. */
  private interface Values {
    void add(IpcArray array, long from, int count, ColumnBuilder to) throws IOException;
  }

  /** With {@code forSpark}, values are converted to the nearest types that Spark has. */
  public IpcDecoder(IpcField field, boolean forSpark) {
    DType dtype = field.dtype();
    this.takesRuns = dtype != null || field.type().isList();
    this.values = dtype != null ? numbers(dtype, forSpark) : others(field, forSpark);
  }

  public void add(IpcArray array, long from, int count, ColumnBuilder to) throws IOException {
    if (takesRuns && count > 0 && !array.hasNulls() && !array.isDictionary()) {
      array.requireRange(from, count);
      values.add(array, from, count, to);
      return;
    }
    for (long row = from; row < from + count; row++) {
      if (array.isNull(row)) {
        to.addNull();
      } else if (array.isDictionary()) {
        IpcArray.Entry entry = array.lookUp(row);
        add(entry.values(), entry.index(), 1, to);
      } else {
        values.add(array, row, 1, to);
      }
    }
  }

  @SuppressWarnings("ByteBufferBackingArray") // These blocks are on the heap.
  private static Values numbers(DType dtype, boolean forSpark) {
    if (forSpark && dtype == DType.UINT64) {
      return (array, from, count, to) -> {
        for (long row = from; row < from + count; row++) {
          to.addDecimal(array.integer(row), 0);
        }
      };
    }
    DType wanted = forSpark ? Elements.javaDType(dtype) : dtype;
    return (array, from, count, to) -> {
      if (wanted == dtype && dtype != DType.BOOL) {
        to.addValues(count, (out, at, all) -> array.copyTo(from, all, out.array(), at));
      } else {
        TensorView numbers = Cast.of(array.elements(from, new int[] {count}), wanted);
        to.addValues(count, (out, at, all) -> numbers.copyTo(out, at));
      }
    };
  }

  private static Values others(IpcField field, boolean forSpark) {
    List<IpcDecoder> children =
        field.children().stream().map(child -> new IpcDecoder(child, forSpark)).toList();
    Values bytes = (array, row, one, to) -> to.addBytes(array.bytes(row));
    return switch (field.type()) {
      case LIST, LARGE_LIST, FIXED_SIZE_LIST, MAP ->
          (array, from, count, to) -> {
            long start = array.start(from);
            long items = 0;
            for (long row = from; row < from + count; row++) {
              items += array.count(row, start + items);
              to.endListAfter((int) items);
            }
            if (items > Shapes.MAX_BYTES) {
              throw Shapes.tooLarge("A column of " + items + " elements");
            }
            children.get(0).add(array.children().get(0), start, (int) items, to.child(0));
          };
      case STRUCT ->
          (array, row, one, to) -> {
            for (int i = 0; i < children.size(); i++) {
              children.get(i).add(array.children().get(i), row, 1, to.child(i));
            }
            to.endRow();
          };
      case DATE -> forSpark ? days(field.unit()) : bytes;
      case TIMESTAMP, DURATION -> forSpark ? microseconds(field.unit()) : bytes;
      case DECIMAL -> forSpark ? decimals(field.precision()) : bytes;
      default -> bytes;
    };
  }

  private static Values days(TimeUnit unit) {
    long perDay = unit.convert(1, TimeUnit.DAYS);
    return (array, row, one, to) -> {
      long day = Math.floorDiv(array.integer(row), perDay);
      CorruptFile.check(day == (int) day, "a date is millions of years away");
      to.addBits(day);
    };
  }

  private static Values microseconds(TimeUnit unit) {
    return (array, row, one, to) -> {
      long stored = array.integer(row);
      long micros = unit.toMicros(stored);
      if (unit.convert(micros, TimeUnit.MICROSECONDS) != stored) {
        throw new TensorException(
            "A time is finer than Spark's microseconds, or beyond their range. Round it, or leave the column out with the option columns.");
      }
      to.addBits(micros);
    };
  }

  /** Converts decimals of any width to 128 bits. */
  private static Values decimals(int digits) {
    BigInteger limit = BigInteger.TEN.pow(digits);
    return (array, row, one, to) -> {
      byte[] little = array.bytes(row);
      CorruptFile.check(little.length > 0, "a decimal has no width");
      byte[] big = new byte[little.length];
      IntStream.range(0, big.length).forEach(i -> big[i] = little[big.length - 1 - i]);
      BigInteger value = new BigInteger(big);
      CorruptFile.check(
          value.abs().compareTo(limit) < 0, "a decimal has more digits than its type");
      to.addDecimal(value.longValue(), value.shiftRight(Long.SIZE).longValue());
    };
  }
}
