package io.sparktensor.internal.column;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.tensor.TensorView;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Reads decimals, dates and times as numbers: themselves, days and seconds since 1970 in UTC. */
public final class NumberCoercion {
  private NumberCoercion() {}

  /** Converts to float64 if {@code floating}, else to int64. A column of numbers is unchanged. */
  public static Column of(Column column, boolean floating) {
    if (column.type().form() != ColumnType.Form.OTHER) {
      return column;
    }
    List<@Nullable Object> values = column.values();
    TensorView numbers = TensorView.allocate(floating ? DType.FLOAT64 : DType.INT64, values.size());
    for (int row = 0; row < values.size(); row++) {
      Object value = values.get(row);
      if (value == null) {
        continue;
      }
      BigDecimal exact = exact(column.name(), value);
      if (floating) {
        numbers.buffer().putDouble(row * Double.BYTES, exact.doubleValue());
      } else {
        BigDecimal whole =
            value instanceof BigDecimal ? exact : exact.setScale(0, RoundingMode.FLOOR);
        numbers.buffer().putLong(row * Long.BYTES, whole(column.name(), whole));
      }
    }
    return Column.ofStacked(column.name(), numbers, column.present(), true);
  }

  /** Like {@link #of} for a column of decimals. Any other column is unchanged. */
  public static Column ofDecimals(Column column, boolean floating) {
    return column.type().form() == ColumnType.Form.OTHER
            && column.values().stream().allMatch(each -> each == null || each instanceof BigDecimal)
        ? of(column, floating)
        : column;
  }

  private static BigDecimal exact(String column, Object value) {
    if (value instanceof BigDecimal decimal) {
      return decimal;
    }
    if (value instanceof LocalDate date) {
      return BigDecimal.valueOf(date.toEpochDay());
    }
    if (value instanceof Instant time) {
      return BigDecimal.valueOf(time.getEpochSecond()).add(BigDecimal.valueOf(time.getNano(), 9));
    }
    if (value instanceof java.sql.Date date) {
      return exact(column, date.toLocalDate());
    }
    if (value instanceof java.sql.Timestamp time) {
      // Spark keeps the wall time of these, which the old calendar and zones count differently.
      LocalDateTime wall = time.toLocalDateTime();
      return exact(
          column,
          wall.getYear() < 1900
              ? wall.atZone(ZoneId.systemDefault()).toInstant()
              : time.toInstant());
    }
    if (value instanceof LocalDateTime time) {
      return exact(column, time.toInstant(ZoneOffset.UTC));
    }
    throw refusal(column);
  }

  /** Returns the error for a column that cannot be read as numbers. */
  public static TensorException refusal(String column) {
    return new TensorException(
        "Column \"%s\" holds no tensors, numbers or arrays of numbers, so it passes through as a list. To collate it, cast it first."
            .formatted(column));
  }

  private static long whole(String column, BigDecimal value) {
    try {
      return value.longValueExact();
    } catch (ArithmeticException e) {
      throw new TensorException(
          "Column \"%s\" has %s, which int64 cannot hold. Use a floating dtype."
              .formatted(column, value),
          e);
    }
  }
}
