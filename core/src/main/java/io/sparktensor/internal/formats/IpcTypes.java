package io.sparktensor.internal.formats;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.tensor.Elements;
import java.util.List;
import org.apache.arrow.vector.types.DateUnit;
import org.apache.arrow.vector.types.IntervalUnit;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;

/** Maps the fields of an Arrow IPC schema to the types that their values have in a block. */
public final class IpcTypes {
  /** The type that Spark gives uint64. */
  public static final ArrowType SPARK_UINT64 = new ArrowType.Decimal(20, 0, 128);

  public static final int MOST_DECIMAL_DIGITS = 38;

  private IpcTypes() {}

  /**
   * Returns a field's type in a block, where large, view and dictionary types become plain ones.
   *
   * @param forSpark whether each value gets the nearest type that Spark has, such as int16 for
   *     uint8
   */
  public static Field field(String name, IpcField stored, boolean forSpark) {
    DType dtype = stored.dtype();
    if (dtype != null) {
      return forSpark && dtype == DType.UINT64
          ? Field.nullable(name, SPARK_UINT64)
          : number(name, forSpark ? Elements.javaDType(dtype) : dtype);
    }
    List<IpcField> parts = stored.children();
    return switch (stored.type()) {
      case LIST, LARGE_LIST, FIXED_SIZE_LIST ->
          ArrowTypes.list(name, field("item", parts.get(0), forSpark));
      case STRUCT ->
          ArrowTypes.struct(
              name, parts.stream().map(part -> field(part.name(), part, forSpark)).toList());
      case MAP -> {
        List<IpcField> entry = parts.get(0).children();
        CorruptFile.check(
            parts.get(0).type() == IpcType.STRUCT && entry.size() == 2,
            "a map has no keys and values");
        yield ArrowTypes.map(
            name, field("key", entry.get(0), forSpark), field("value", entry.get(1), forSpark));
      }
      default -> Field.nullable(name, leaf(stored, forSpark));
    };
  }

  public static Field number(String name, DType dtype) {
    return dtype == DType.BFLOAT16
        ? ArrowTypes.element(name, dtype)
        : Field.nullable(name, ArrowTypes.plain(dtype));
  }

  private static ArrowType leaf(IpcField stored, boolean forSpark) {
    return switch (stored.type()) {
      case NULL -> ArrowType.Null.INSTANCE;
      case UTF8, LARGE_UTF8, UTF8_VIEW -> ArrowType.Utf8.INSTANCE;
      case BINARY, LARGE_BINARY, BINARY_VIEW, FIXED_SIZE_BINARY -> ArrowType.Binary.INSTANCE;
      case DATE ->
          new ArrowType.Date(
              forSpark || stored.width() == Integer.BYTES ? DateUnit.DAY : DateUnit.MILLISECOND);
      case TIMESTAMP ->
          new ArrowType.Timestamp(unit(stored, forSpark), stored.hasTimeZone() ? "UTC" : null);
      case DURATION -> new ArrowType.Duration(unit(stored, forSpark));
      case INTERVAL -> {
        if (!forSpark || stored.width() != Integer.BYTES) {
          throw unsupported(forSpark ? "interval with days" : "interval", forSpark);
        }
        yield new ArrowType.Interval(IntervalUnit.YEAR_MONTH);
      }
      case DECIMAL -> {
        int digits = stored.precision();
        int scale = stored.scale();
        boolean sparkHasIt =
            digits >= 1 && digits <= MOST_DECIMAL_DIGITS && scale >= 0 && scale <= digits;
        if (forSpark ? !sparkHasIt : stored.width() != 16) {
          throw unsupported("decimal(%d, %d)".formatted(digits, scale), forSpark);
        }
        yield new ArrowType.Decimal(digits, scale, 128);
      }
      default -> throw unsupported(stored.type().toString(), forSpark);
    };
  }

  private static TimeUnit unit(IpcField stored, boolean forSpark) {
    return forSpark
        ? TimeUnit.MICROSECOND
        : switch (stored.unit()) {
          case SECONDS -> TimeUnit.SECOND;
          case MILLISECONDS -> TimeUnit.MILLISECOND;
          case MICROSECONDS -> TimeUnit.MICROSECOND;
          default -> TimeUnit.NANOSECOND;
        };
  }

  private static TensorException unsupported(String type, boolean forSpark) {
    return forSpark
        ? new TensorException(
            "Spark has no type for Arrow's "
                + type
                + ". Convert it, or leave it out with the option columns.")
        : unsupported("Arrow's " + type);
  }

  public static TensorException unsupported(String type) {
    return new TensorException(
        "It holds %s, which has no form here. Leave it out with select.".formatted(type));
  }
}
