package io.sparktensor.internal.block;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.Elements;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.IntToLongFunction;
import org.apache.arrow.vector.types.pojo.ArrowType;

/**
 * Hashes the columns that a split groups rows by. Stored states replay it, and Python's {@code
 * _keys.py} is the same, so it must never change.
 *
 * <p>A value keeps its hash when its column is widened, as from int32 to int64, float64 or a
 * decimal. All nulls are one group, as in SQL.
 */
public final class KeyHashes {
  private static final long NULL = Long.MIN_VALUE;

  private KeyHashes() {}

  /**
   * Returns a hash of all columns for each of some rows.
   *
   * @param constants by a column's name, what is hashed in place of all its values
   */
  public static long[] of(Block block, int[] rows, long seed, Map<String, Number> constants) {
    long[] hashes = new long[rows.length];
    Arrays.fill(hashes, seed);
    for (int index = 0; index < block.schema().columns().size(); index++) {
      ColumnType type = block.schema().columns().get(index);
      BlockColumn column = block.column(index);
      try {
        if (type.isTensor()) {
          throw noKey("tensors");
        }
        Number constant = constants.get(type.name());
        IntToLongFunction ids = constant == null ? idsOf(column) : idsOf(constant);
        for (int i = 0; i < rows.length; i++) {
          long id = column.isNull(rows[i]) ? NULL : ids.applyAsLong(rows[i]);
          hashes[i] = SeededHash.of(hashes[i], id);
        }
      } catch (TensorException e) {
        throw Failures.inColumn(type.name(), e);
      }
    }
    return hashes;
  }

  /** Returns what gives an int64 for each row that is not null. */
  private static IntToLongFunction idsOf(BlockColumn column) {
    DType dtype = column.layout.dtype;
    if (dtype != null) {
      return row -> ofNumber(Elements.box(dtype, column.data, column.start(row)), dtype);
    }
    String opaque = column.layout.field.getMetadata().get(ColumnLayout.OPAQUE);
    if (opaque != null) {
      throw noKey(opaque);
    }
    ArrowType type = column.layout.field.getType();
    return switch (type.getTypeID()) {
      case Null -> row -> NULL;
      case Utf8, Binary, LargeBinary, FixedSizeBinary ->
          row -> SeededHash.ofBytes(column.bytesOf(row));
      case Decimal -> {
        int scale = ((ArrowType.Decimal) type).getScale();
        yield row -> ofDecimal(Scalars.decimalAt(column.data, column.start(row), scale));
      }
      case Date ->
          nanosOf(
              column, column.layout.width == Long.BYTES ? TimeUnit.MILLISECONDS : TimeUnit.DAYS);
      case Timestamp ->
          nanosOf(
              column,
              switch (((ArrowType.Timestamp) type).getUnit()) {
                case SECOND -> TimeUnit.SECONDS;
                case MILLISECOND -> TimeUnit.MILLISECONDS;
                case MICROSECOND -> TimeUnit.MICROSECONDS;
                case NANOSECOND -> TimeUnit.NANOSECONDS;
              });
      default ->
          row -> {
            throw noKey(column.layout.type());
          };
    };
  }

  private static IntToLongFunction idsOf(Number constant) {
    long id =
        constant instanceof BigDecimal decimal
            ? ofDecimal(decimal)
            : ofNumber(constant, constant instanceof Double ? DType.FLOAT64 : DType.INT64);
    return row -> id;
  }

  /** Counts nanoseconds, which wrap around for times outside the years 1677 to 2262. */
  private static IntToLongFunction nanosOf(BlockColumn column, TimeUnit unit) {
    long each = unit.toNanos(1);
    return column.layout.width == Long.BYTES
        ? row -> each * column.data.getLong(column.start(row))
        : row -> each * column.data.getInt(column.start(row));
  }

  /** A whole number counts as that integer, and any other as its bits. */
  private static long ofNumber(Object value, DType dtype) {
    if (value instanceof Boolean flag) {
      return flag ? 1 : 0;
    }
    if (!dtype.isFloating()) {
      return ((Number) value).longValue();
    }
    double real = ((Number) value).doubleValue();
    boolean isWhole = Math.rint(real) == real && Math.abs(real) < 0x1p63;
    return isWhole ? (long) real : Double.doubleToLongBits(real);
  }

  /**
   * What an int64 or a uint64 holds counts as that, and all else as text with no trailing zeros.
   */
  private static long ofDecimal(BigDecimal value) {
    BigDecimal plain = value.stripTrailingZeros();
    int bits = plain.signum() < 0 ? Long.SIZE - 1 : Long.SIZE;
    return plain.scale() <= 0 && plain.toBigInteger().bitLength() <= bits
        ? plain.longValue()
        : SeededHash.ofBytes(plain.toPlainString().getBytes(StandardCharsets.UTF_8));
  }

  private static TensorException noKey(String holds) {
    return new TensorException(
        "It holds %s. Split by a column of numbers, text, bytes, dates or times.".formatted(holds));
  }
}
