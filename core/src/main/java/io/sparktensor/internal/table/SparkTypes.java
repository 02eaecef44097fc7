package io.sparktensor.internal.table;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.DType;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.formats.IpcTypes;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.arrow.vector.types.DateUnit;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;

/** Maps the types of Spark's JSON schema, which Delta uses too, to those of a block. */
final class SparkTypes {
  private static final Pattern DECIMAL = Pattern.compile("decimal\\((\\d+), ?(\\d+)\\)");

  private SparkTypes() {}

  static Field field(String name, JsonNode type) {
    return switch (type.path("type").asText()) {
      case "array" -> ArrowTypes.list(name, field("item", type.path("elementType")));
      case "map" ->
          ArrowTypes.map(
              name, field("key", type.path("keyType")), field("value", type.path("valueType")));
      case "udt" -> field(name, type.path("sqlType"));
      case "struct" -> {
        List<Field> fields = new ArrayList<>();
        type.path("fields")
            .forEach(each -> fields.add(field(each.path("name").asText(), each.path("type"))));
        yield ArrowTypes.struct(name, fields);
      }
      default -> Field.nullable(name, leaf(type.asText()));
    };
  }

  /** Returns whether a type has a variant at any depth. Spark 4.0 stores one as a plain struct. */
  static boolean hasVariant(JsonNode type) {
    for (JsonNode field : type.path("fields")) {
      if (hasVariant(field.path("type"))) {
        return true;
      }
    }
    return type.asText().equals("variant")
        || Stream.of("elementType", "keyType", "valueType", "sqlType")
            .anyMatch(part -> type.has(part) && hasVariant(type.get(part)));
  }

  private static ArrowType leaf(String type) {
    Matcher decimal = DECIMAL.matcher(type);
    if (decimal.matches()) {
      return new ArrowType.Decimal(
          Integer.parseInt(decimal.group(1)), Integer.parseInt(decimal.group(2)), 128);
    }
    return switch (type) {
      case "boolean" -> ArrowTypes.plain(DType.BOOL);
      case "byte" -> ArrowTypes.plain(DType.INT8);
      case "short" -> ArrowTypes.plain(DType.INT16);
      case "integer" -> ArrowTypes.plain(DType.INT32);
      case "long" -> ArrowTypes.plain(DType.INT64);
      case "float" -> ArrowTypes.plain(DType.FLOAT32);
      case "double" -> ArrowTypes.plain(DType.FLOAT64);
      case "string" -> ArrowType.Utf8.INSTANCE;
      case "binary" -> ArrowType.Binary.INSTANCE;
      case "date" -> new ArrowType.Date(DateUnit.DAY);
      case "timestamp" -> new ArrowType.Timestamp(TimeUnit.MICROSECOND, "UTC");
      case "timestamp_ntz" -> new ArrowType.Timestamp(TimeUnit.MICROSECOND, null);
      case "void" -> ArrowType.Null.INSTANCE;
      default -> throw IpcTypes.unsupported(type.isEmpty() ? "an unknown type" : type);
    };
  }
}
