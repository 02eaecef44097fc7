package io.sparktensor.internal.formats;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** A field of a serialized Arrow schema. The numbers are those of Arrow's Schema.fbs. */
public final class IpcField {
  private static final List<IpcType> TYPES = List.of(IpcType.values());

  private final FlatTable field;
  private final IpcType type;
  private final List<IpcField> children = new ArrayList<>();

  /** Counts fields down, since a damaged schema that shares children could have any number. */
  private IpcField(FlatTable field, int depth, int[] fieldsLeft) {
    CorruptFile.check(
        depth < FileLimits.NESTING && fieldsLeft[0]-- > 0, "its schema nests without end");
    long code = field.number(2, 1, 0);
    CorruptFile.check(code > 0 && code < TYPES.size(), "its schema has the unknown type " + code);
    this.field = field;
    this.type = TYPES.get((int) code);
    field.tables(5).forEach(child -> children.add(new IpcField(child, depth + 1, fieldsLeft)));
    CorruptFile.check(
        children.size() == 1 || !(type.isList() || type == IpcType.MAP),
        "a list has no element type");
  }

  static List<IpcField> of(FlatTable schema) {
    int[] fieldsLeft = {schema.bufferSize() / Long.BYTES};
    return schema.tables(1).stream().map(field -> new IpcField(field, 0, fieldsLeft)).toList();
  }

  /** Reads the schema message that Arrow's writers put into a Parquet footer. */
  public static List<IpcField> ofFooter(String base64) {
    byte[] message;
    try {
      message = Base64.getDecoder().decode(base64);
    } catch (IllegalArgumentException e) {
      throw CorruptFile.of("its Arrow schema is no base64");
    }
    ByteBuffer bytes = TensorView.wrap(message);
    CorruptFile.check(message.length >= Long.BYTES, "its Arrow schema is empty");
    int prefix = bytes.getInt(0) == -1 ? 8 : 4;
    return of(
        FlatTable.root(bytes.slice(prefix, message.length - prefix).order(ByteOrder.LITTLE_ENDIAN))
            .table(2));
  }

  public String name() {
    return field.text(0);
  }

  /** For a dictionary-encoded field, this is the type of the values. */
  public IpcType type() {
    return type;
  }

  public List<IpcField> children() {
    return children;
  }

  /** Returns the dtype of numbers and booleans, and null for any other type. */
  public @Nullable DType dtype() {
    return switch (type) {
      case BOOL -> DType.BOOL;
      case INT -> ArrowTypes.unwrap(extensionName(), integer(field.table(3)));
      case FLOATING_POINT -> DType.parse("float" + (16 << (parameter(0, 2, 0) & 3)));
      default -> null;
    };
  }

  /** Returns the length of a fixed-size list or binary. */
  int fixedSize() {
    int size = parameter(0, 4, 0);
    CorruptFile.check(size >= 0, "a type has a negative size");
    return size;
  }

  /** Returns the bytes of one value, for types with a fixed width. */
  public int width() {
    return switch (type) {
      case INT, FLOATING_POINT -> requireNonNull(dtype()).bytes();
      case DECIMAL -> parameter(2, 4, 128) / Byte.SIZE;
      case DATE -> parameter(0, 2, 1) == 0 ? Integer.BYTES : Long.BYTES;
      case TIMESTAMP, DURATION -> Long.BYTES;
      case INTERVAL -> Integer.BYTES << (parameter(0, 2, 0) & 3);
      case FIXED_SIZE_BINARY -> fixedSize();
      case BINARY_VIEW, UTF8_VIEW -> 16;
      default -> 0;
    };
  }

  public int precision() {
    return parameter(0, 4, 0);
  }

  public int scale() {
    return parameter(1, 4, 0);
  }

  /** Returns the unit of a date, timestamp or duration. */
  public TimeUnit unit() {
    int unit = parameter(0, 2, type == IpcType.TIMESTAMP ? 0 : 1);
    CorruptFile.check(unit >= 0 && unit < 4, "a time has no unit");
    return type == IpcType.DATE && unit == 0
        ? TimeUnit.DAYS
        : List.of(
                TimeUnit.SECONDS,
                TimeUnit.MILLISECONDS,
                TimeUnit.MICROSECONDS,
                TimeUnit.NANOSECONDS)
            .get(unit);
  }

  public boolean hasTimeZone() {
    return !field.table(3).text(1).isEmpty();
  }

  int buffers() {
    return type.buffers + (type == IpcType.UNION ? parameter(0, 2, 0) & 1 : 0);
  }

  public boolean isDictionary() {
    return field.optionalTable(4) != null;
  }

  long dictionaryId() {
    return field.table(4).number(0, 8, 0);
  }

  DType indexType() {
    FlatTable index = field.table(4).optionalTable(1);
    return index == null ? DType.INT32 : integer(index);
  }

  public String extensionName() {
    return StandardCharsets.UTF_8.decode(metadata(ArrowTypes.NAME_KEY)).toString();
  }

  public ByteBuffer metadata(String key) {
    return field.tables(6).stream()
        .filter(entry -> entry.text(0).equals(key))
        .map(entry -> entry.vector(1, 1))
        .findFirst()
        .orElse(ByteBuffer.allocate(0));
  }

  private int parameter(int number, int width, int otherwise) {
    return (int) field.table(3).number(number, width, otherwise);
  }

  private static DType integer(FlatTable type) {
    return DType.parse((type.number(1, 1, 0) == 0 ? "uint" : "int") + type.number(0, 4, 0));
  }
}
