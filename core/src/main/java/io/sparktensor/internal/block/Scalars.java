package io.sparktensor.internal.block;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.TensorView;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.math.RoundingMode;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.sql.Date;
import java.sql.Timestamp;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.Period;
import java.time.ZoneOffset;
import java.time.temporal.ChronoUnit;
import java.util.Arrays;
import org.apache.arrow.vector.PeriodDuration;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;

/** Single values as a block holds them, and as Java does. */
public final class Scalars {
  private static final int DECIMAL_BYTES = 16;

  private Scalars() {}

  /** Returns whether a type holds the values of another, or can at least tell which it does not. */
  public static boolean widens(Field from, Field to) {
    DType own = ArrowTypes.dtype(from);
    DType wanted = ArrowTypes.dtype(to);
    if (own != null && wanted != null) {
      return (isInteger(own) && isInteger(wanted)) || (own != DType.BOOL && own.fitsIn(wanted));
    }
    ArrowType.ArrowTypeID kind = from.getType().getTypeID();
    return switch (to.getType().getTypeID()) {
      case Decimal -> kind == ArrowType.ArrowTypeID.Decimal || (own != null && isInteger(own));
      case Timestamp ->
          kind == ArrowType.ArrowTypeID.Timestamp || kind == ArrowType.ArrowTypeID.Date;
      case Binary -> kind == ArrowType.ArrowTypeID.Utf8;
      case Utf8 -> kind == ArrowType.ArrowTypeID.Binary;
      default -> false;
    };
  }

  private static boolean isInteger(DType dtype) {
    return dtype != DType.BOOL && !dtype.isFloating();
  }

  public static Object decode(Field field, byte[] bytes) {
    ByteBuffer in = TensorView.wrap(bytes);
    ArrowType type = field.getType();
    DType dtype = ArrowTypes.dtype(field);
    if (dtype != null) {
      return Elements.box(dtype, in, 0);
    }
    return switch (type.getTypeID()) {
      case Utf8 -> new String(bytes, StandardCharsets.UTF_8);
      case Decimal -> decimalAt(in, 0, ((ArrowType.Decimal) type).getScale());
      case Date ->
          LocalDate.ofEpochDay(
              bytes.length == Integer.BYTES
                  ? in.getInt()
                  : Math.floorDiv(in.getLong(), Duration.ofDays(1).toMillis()));
      case Time ->
          LocalTime.MIDNIGHT.plus(
              bytes.length == Integer.BYTES ? in.getInt() : in.getLong(),
              unit(((ArrowType.Time) type).getUnit()));
      case Timestamp -> {
        ArrowType.Timestamp stamp = (ArrowType.Timestamp) type;
        Instant time = Instant.EPOCH.plus(in.getLong(), unit(stamp.getUnit()));
        yield stamp.getTimezone() == null ? LocalDateTime.ofInstant(time, ZoneOffset.UTC) : time;
      }
      case Duration -> Duration.of(in.getLong(), unit(((ArrowType.Duration) type).getUnit()));
      case Interval ->
          bytes.length == Integer.BYTES
              ? Period.ofMonths(in.getInt()).normalized()
              : new PeriodDuration(
                  Period.of(0, in.getInt(), in.getInt()), Duration.ofNanos(in.getLong()));
      default -> bytes;
    };
  }

  /** Reads a 128-bit decimal from a little-endian buffer. */
  public static BigDecimal decimalAt(ByteBuffer in, int at, int scale) {
    ByteBuffer bigEndian =
        ByteBuffer.allocate(DECIMAL_BYTES)
            .putLong(in.getLong(at + Long.BYTES))
            .putLong(in.getLong(at));
    return new BigDecimal(new BigInteger(bigEndian.array()), scale);
  }

  /** Takes a value of this type, or of one that {@link #widens} to it. */
  public static byte[] encode(Field field, Object value) {
    DType dtype = ArrowTypes.dtype(field);
    if (value instanceof Boolean flag) {
      return new byte[] {(byte) (flag ? 1 : 0)};
    }
    if (dtype != null) {
      byte[] bytes = new byte[dtype.bytes()];
      Cast.scalar((Number) value, dtype).copyTo(TensorView.wrap(bytes), 0);
      return bytes;
    }
    try {
      return switch (field.getType().getTypeID()) {
        case Decimal -> decimal((ArrowType.Decimal) field.getType(), value);
        case Date -> littleEndian(((LocalDate) value).toEpochDay(), Integer.BYTES);
        case Timestamp -> littleEndian(ticks((ArrowType.Timestamp) field.getType(), value), 8);
        default ->
            value instanceof String text ? text.getBytes(StandardCharsets.UTF_8) : (byte[]) value;
      };
    } catch (ArithmeticException e) {
      throw new TensorException(
          "A value does not fit the column's type, %s. Write the files with one schema."
              .formatted(field.getType()),
          e);
    }
  }

  public static byte[] littleEndian(long bits, int width) {
    byte[] bytes = new byte[Long.BYTES];
    TensorView.wrap(bytes).putLong(bits);
    return Arrays.copyOf(bytes, width);
  }

  private static byte[] decimal(ArrowType.Decimal type, Object value) {
    BigInteger unscaled =
        (value instanceof BigDecimal wide ? wide : BigDecimal.valueOf(((Number) value).longValue()))
            .setScale(type.getScale(), RoundingMode.UNNECESSARY)
            .unscaledValue();
    byte[] bytes = new byte[DECIMAL_BYTES];
    TensorView.wrap(bytes)
        .putLong(unscaled.longValue())
        .putLong(unscaled.shiftRight(Long.SIZE).longValueExact());
    return bytes;
  }

  private static long ticks(ArrowType.Timestamp type, Object value) {
    Object moment = value instanceof LocalDate day ? day.atStartOfDay() : value;
    Instant time =
        moment instanceof LocalDateTime local ? local.toInstant(ZoneOffset.UTC) : (Instant) moment;
    long nanos = unit(type.getUnit()).getDuration().toNanos();
    if (time.getNano() % nanos != 0) {
      throw new ArithmeticException("it has a finer unit");
    }
    long perSecond = Duration.ofSeconds(1).toNanos() / nanos;
    return Math.addExact(
        Math.multiplyExact(time.getEpochSecond(), perSecond), time.getNano() / nanos);
  }

  private static ChronoUnit unit(TimeUnit unit) {
    return switch (unit) {
      case SECOND -> ChronoUnit.SECONDS;
      case MILLISECOND -> ChronoUnit.MILLIS;
      case MICROSECOND -> ChronoUnit.MICROS;
      case NANOSECOND -> ChronoUnit.NANOS;
    };
  }
}
