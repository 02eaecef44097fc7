package io.sparktensor.internal.formats;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.arrow.ArrowTypes;
import java.util.List;
import org.apache.arrow.vector.types.DateUnit;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;

/** The types that the columns of an Arrow schema have in a block. */
public final class IpcTypes {
  private IpcTypes() {}

  /** Offsets have one width there, and views and extensions are what they stand for. */
  public static Field field(IpcField stored) {
    return field(stored.name(), stored);
  }

  private static Field field(String name, IpcField stored) {
    DType dtype = stored.dtype();
    if (dtype != null) {
      return dtype == DType.BFLOAT16
          ? ArrowTypes.element(name, dtype)
          : Field.nullable(name, ArrowTypes.plain(dtype));
    }
    List<IpcField> parts = stored.children();
    return switch (stored.type()) {
      case LIST, LARGE_LIST, FIXED_SIZE_LIST -> ArrowTypes.list(name, field("item", parts.get(0)));
      case STRUCT -> ArrowTypes.struct(name, parts.stream().map(IpcTypes::field).toList());
      case MAP -> {
        List<IpcField> entry = parts.get(0).children();
        CorruptFile.check(entry.size() == 2, "a map has no keys and values");
        yield ArrowTypes.map(name, field("key", entry.get(0)), field("value", entry.get(1)));
      }
      default -> Field.nullable(name, leaf(stored));
    };
  }

  private static ArrowType leaf(IpcField stored) {
    if (stored.type() == IpcType.DECIMAL && stored.width() == 16) {
      return new ArrowType.Decimal(stored.precision(), stored.scale(), 128);
    }
    return switch (stored.type()) {
      case NULL -> ArrowType.Null.INSTANCE;
      case UTF8, LARGE_UTF8, UTF8_VIEW -> ArrowType.Utf8.INSTANCE;
      case BINARY, LARGE_BINARY, BINARY_VIEW, FIXED_SIZE_BINARY -> ArrowType.Binary.INSTANCE;
      case DATE ->
          new ArrowType.Date(stored.width() == Integer.BYTES ? DateUnit.DAY : DateUnit.MILLISECOND);
      case TIMESTAMP -> new ArrowType.Timestamp(unit(stored), stored.hasTimeZone() ? "UTC" : null);
      case DURATION -> new ArrowType.Duration(unit(stored));
      default -> throw unsupported("Arrow's " + stored.type());
    };
  }

  public static TensorException unsupported(String type) {
    return new TensorException(
        "It holds %s, which has no form here. Leave it out with select.".formatted(type));
  }

  private static TimeUnit unit(IpcField stored) {
    return switch (stored.unit()) {
      case SECONDS -> TimeUnit.SECOND;
      case MILLISECONDS -> TimeUnit.MILLISECOND;
      case MICROSECONDS -> TimeUnit.MICROSECOND;
      default -> TimeUnit.NANOSECOND;
    };
  }
}
