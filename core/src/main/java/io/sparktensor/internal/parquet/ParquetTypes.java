package io.sparktensor.internal.parquet;

import io.sparktensor.DType;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.formats.IpcField;
import io.sparktensor.internal.formats.IpcType;
import io.sparktensor.internal.formats.IpcTypes;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.apache.arrow.vector.types.DateUnit;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.parquet.format.IntType;
import org.apache.parquet.format.LogicalType;
import org.jspecify.annotations.Nullable;

/** Maps the fields of a Parquet schema to the types that their values have in a block. */
final class ParquetTypes {
  private static final Pattern INTEGER = Pattern.compile("(U?)INT_(\\d+)");

  private ParquetTypes() {}

  /**
   * Returns a field's type in a block.
   *
   * @param arrow the field in the footer's Arrow schema, which knows types that Parquet lacks
   * @param int96Zone the time zone to give INT96 times, which store none
   */
  static Field field(
      String name, SchemaNode node, @Nullable IpcField arrow, @Nullable String int96Zone) {
    List<SchemaNode> parts = node.children();
    return switch (node.kind()) {
      case LEAF -> leaf(name, node, arrow, int96Zone);
      case LIST -> ArrowTypes.list(name, field("item", parts.get(0), child(arrow, 0), int96Zone));
      case MAP -> {
        List<SchemaNode> entry = parts.get(0).children();
        yield ArrowTypes.map(
            name,
            field("key", entry.get(0), child(child(arrow, 0), 0), int96Zone),
            field("value", entry.get(1), child(child(arrow, 0), 1), int96Zone));
      }
      case STRUCT -> {
        requirePlain(node, arrow);
        yield ArrowTypes.struct(
            name,
            IntStream.range(0, parts.size())
                .mapToObj(i -> field(parts.get(i).name(), parts.get(i), child(arrow, i), int96Zone))
                .toList());
      }
    };
  }

  /** Refuses a group whose fields are the encoding of a value, and not the value itself. */
  private static void requirePlain(SchemaNode group, @Nullable IpcField arrow) {
    // The Parquet libraries of Spark 3.5 and 4.0 do not know the annotation of variants.
    boolean unknown = group.annotation().equals("?");
    if (group.annotation().equals("VARIANT")
        || (unknown && SchemaNode.find(group.children(), "metadata") != null)
        || (arrow != null && arrow.extensionName().endsWith("parquet.variant"))) {
      throw IpcTypes.unsupported("variant");
    }
    if (unknown) {
      throw IpcTypes.unsupported("an unknown Parquet type");
    }
  }

  private static @Nullable IpcField child(@Nullable IpcField parent, int index) {
    return parent == null || index >= parent.children().size()
        ? null
        : parent.children().get(index);
  }

  private static Field leaf(
      String name, SchemaNode node, @Nullable IpcField arrow, @Nullable String int96Zone) {
    Field own = Field.nullable(name, type(node, int96Zone));
    if (arrow != null
        && own.getType() instanceof ArrowType.Int
        && (arrow.type() == IpcType.DURATION || arrow.type() == IpcType.INT)) {
      Field noted = IpcTypes.field(name, arrow, false);
      // Durations, and the booleans and 16-bit floats that travel as integers.
      if (bytes(noted) == bytes(own)) {
        return noted;
      }
    }
    return own;
  }

  private static int bytes(Field number) {
    DType dtype = ArrowTypes.dtype(number);
    return dtype == null ? Long.BYTES : dtype.bytes();
  }

  static ArrowType type(SchemaNode leaf, @Nullable String int96Zone) {
    DType integer = integer(leaf);
    if (integer != null) {
      return ArrowTypes.plain(integer);
    }
    LogicalType logical = leaf.element().getLogicalType();
    return switch (leaf.annotation()) {
      case "STRING", "UTF8", "ENUM", "JSON" -> ArrowType.Utf8.INSTANCE;
      case "UNKNOWN" -> ArrowType.Null.INSTANCE;
      case "DATE" -> new ArrowType.Date(DateUnit.DAY);
      case "DECIMAL" ->
          logical == null
              ? decimal(leaf.element().getPrecision(), leaf.element().getScale())
              : decimal(logical.getDECIMAL().getPrecision(), logical.getDECIMAL().getScale());
      case "TIME" -> time(unit(logical.getTIME().getUnit()));
      case "TIME_MILLIS" -> time(TimeUnit.MILLISECOND);
      case "TIME_MICROS" -> time(TimeUnit.MICROSECOND);
      case "TIMESTAMP" ->
          new ArrowType.Timestamp(
              unit(logical.getTIMESTAMP().getUnit()),
              logical.getTIMESTAMP().isIsAdjustedToUTC() ? "UTC" : null);
      case "TIMESTAMP_MILLIS" -> new ArrowType.Timestamp(TimeUnit.MILLISECOND, "UTC");
      case "TIMESTAMP_MICROS" -> new ArrowType.Timestamp(TimeUnit.MICROSECOND, "UTC");
      case "FLOAT16", "?" ->
          leaf.element().getType_length() == DType.FLOAT16.bytes()
              ? ArrowTypes.plain(DType.FLOAT16)
              : physical(leaf, int96Zone);
      default -> physical(leaf, int96Zone);
    };
  }

  /** Returns null unless it is annotated as an integer. */
  private static @Nullable DType integer(SchemaNode leaf) {
    if (leaf.annotation().equals("INTEGER")) {
      IntType type = leaf.element().getLogicalType().getINTEGER();
      return DType.parse((type.isIsSigned() ? "int" : "uint") + type.getBitWidth());
    }
    Matcher older = INTEGER.matcher(leaf.annotation());
    return older.matches()
        ? DType.parse((older.group(1).isEmpty() ? "int" : "uint") + older.group(2))
        : null;
  }

  /** Returns a decoded value's bytes, or 0 if they vary. Shuffles need Python to agree. */
  static int width(SchemaNode leaf) {
    DType integer = integer(leaf);
    return integer != null
        ? integer.bytes()
        : switch (leaf.physical()) {
          case BOOLEAN -> 1;
          case INT32, FLOAT -> 4;
          case INT64, DOUBLE, INT96 -> 8;
          default -> Math.max(0, leaf.element().getType_length());
        };
  }

  private static ArrowType physical(SchemaNode leaf, @Nullable String int96Zone) {
    return switch (leaf.physical()) {
      case BOOLEAN -> ArrowTypes.plain(DType.BOOL);
      case INT32 -> ArrowTypes.plain(DType.INT32);
      case INT64 -> ArrowTypes.plain(DType.INT64);
      case FLOAT -> ArrowTypes.plain(DType.FLOAT32);
      case DOUBLE -> ArrowTypes.plain(DType.FLOAT64);
      case INT96 -> new ArrowType.Timestamp(TimeUnit.MICROSECOND, int96Zone);
      case BINARY, FIXED_LEN_BYTE_ARRAY -> ArrowType.Binary.INSTANCE;
    };
  }

  private static ArrowType decimal(int precision, int scale) {
    if (precision > IpcTypes.MOST_DECIMAL_DIGITS) {
      throw IpcTypes.unsupported("decimals of " + precision + " digits");
    }
    return new ArrowType.Decimal(precision, scale, 128);
  }

  private static ArrowType time(TimeUnit unit) {
    return new ArrowType.Time(unit, unit == TimeUnit.MILLISECOND ? Integer.SIZE : Long.SIZE);
  }

  private static TimeUnit unit(org.apache.parquet.format.TimeUnit unit) {
    return unit.isSetMILLIS()
        ? TimeUnit.MILLISECOND
        : unit.isSetMICROS() ? TimeUnit.MICROSECOND : TimeUnit.NANOSECOND;
  }
}
