package io.sparktensor.internal.column;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.TensorView;
import java.io.Serializable;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Records where a dataset's column has tensors inside arrays, structs and maps. Blocks store those
 * as cells. It serves as the column's {@link ColumnType#origin}.
 *
 * @param parts the children that contain tensors, by field name for a struct, and by the key in
 *     Spark's JSON for an array or a map
 */
public record NestedTensors(boolean isStruct, Map<String, NestedTensors> parts)
    implements Serializable {
  public static final String ELEMENTS = "elementType";
  public static final String KEYS = "keyType";
  public static final String VALUES = "valueType";

  /** Returns the column as it is, unless its type in Spark's JSON has tensors inside it. */
  public static ColumnType noted(ColumnType column, JsonNode sparkType) {
    NestedTensors found = column.isTensor() ? null : find(sparkType);
    return found == null
        ? column
        : new ColumnType(column.name(), column.form(), column.spec(), found);
  }

  private static @Nullable NestedTensors find(JsonNode type) {
    if (CellTypes.kind(type) != null) {
      return new NestedTensors(false, Map.of());
    }
    Map<String, JsonNode> inner = new HashMap<>();
    type.path("fields")
        .forEach(field -> inner.put(field.path("name").asText(), field.path("type")));
    for (String name : List.of(ELEMENTS, KEYS, VALUES)) {
      if (type.has(name)) {
        inner.put(name, type.get(name));
      }
    }
    Map<String, NestedTensors> parts = new HashMap<>();
    inner.forEach((name, part) -> parts.computeIfAbsent(name, unused -> find(part)));
    return parts.isEmpty() ? null : new NestedTensors(type.has("fields"), parts);
  }

  /** Returns a column's values, with {@code wrap} applied to each tensor inside them. */
  public static List<@Nullable Object> values(Column column, Function<TensorView, Object> wrap) {
    if (!(column.type().origin() instanceof NestedTensors nested)) {
      return column.values();
    }
    return column.values().stream()
        .<@Nullable Object>map(
            value -> nested.decoded(value, cell -> wrap.apply(Cells.decode(cell))))
        .toList();
  }

  /** Returns a value of lists and maps with each of its cells decoded. */
  private @Nullable Object decoded(@Nullable Object value, Function<byte[], Object> decode) {
    if (value instanceof List<?> items) {
      return items.stream().<@Nullable Object>map(item -> part(ELEMENTS, item, decode)).toList();
    }
    if (value instanceof Map<?, ?> entries) {
      Map<@Nullable Object, @Nullable Object> map = new LinkedHashMap<>();
      entries.forEach(
          (key, item) ->
              map.put(
                  isStruct ? key : part(KEYS, key, decode),
                  part(isStruct ? String.valueOf(key) : VALUES, item, decode)));
      return map;
    }
    return value instanceof byte[] cell ? decode.apply(cell) : value;
  }

  private @Nullable Object part(
      String name, @Nullable Object value, Function<byte[], Object> decode) {
    NestedTensors inside = parts.get(name);
    return inside == null ? value : inside.decoded(value, decode);
  }
}
