package io.sparktensor.internal.table;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.formats.ForeignJson;
import io.sparktensor.internal.parquet.FieldSelector;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** A Delta table's columns: their types, and how they are found in the files. */
final class DeltaSchema {
  private static final String PHYSICAL_NAME = "delta.columnMapping.physicalName";
  private static final String ID = "delta.columnMapping.id";

  private final ListableFolder folder;
  private final Map<String, JsonNode> fields = new LinkedHashMap<>();
  private final Map<String, FieldSelector> selectors = new ConcurrentHashMap<>();

  /** The mode of column mapping: "none", "name" or "id". */
  private final String mapping;

  /** Reads the schema and the column mapping in a log's metadata action. */
  DeltaSchema(ListableFolder folder, JsonNode metadata) {
    this.folder = folder;
    String mode = metadata.path("configuration").path("delta.columnMapping.mode").asText("none");
    this.mapping = mode.toLowerCase(Locale.ROOT);
    if (!List.of("none", "name", "id").contains(mapping)) {
      throw DeltaLog.refusal(folder, "has column mapping by " + mode, DeltaLog.THROUGH_SPARK);
    }
    RetryingFolder.request(
            folder, "The schema", () -> ForeignJson.parse(metadata.path("schemaString").asText()))
        .path("fields")
        .forEach(field -> fields.put(field.path("name").asText(), field));
  }

  List<String> names() {
    return List.copyOf(fields.keySet());
  }

  /** Returns a column's field in Spark's JSON. */
  JsonNode field(String name) {
    return requireNonNull(fields.get(name));
  }

  /** Returns a column's physical name, which the log's partition values use too. */
  String stored(String name) {
    return physicalName(field(name));
  }

  TableColumn column(String name) {
    try {
      return TableColumn.of(SparkTypes.field(name, field(name).path("type")), null, field(name));
    } catch (TensorException e) {
      throw Failures.inColumn(name, e);
    }
  }

  /** Returns how a column is found in the files. Its tree has the shape of the column's field. */
  FieldSelector selector(String name) {
    return selectors.computeIfAbsent(name, unused -> selector(field(name), true));
  }

  private FieldSelector selector(JsonNode field, boolean mapped) {
    JsonNode id = field.path("metadata").path(ID);
    boolean byId = mapped && mapping.equals("id");
    if (byId && !id.isInt()) {
      throw DeltaLog.refusal(
          folder,
          "has column mapping by id, and no id for the field " + field.path("name"),
          DeltaLog.THROUGH_SPARK);
    }
    return new FieldSelector(
        physicalName(field), true, byId ? id.asInt() : null, children(field.path("type"), mapped));
  }

  /** The fields inside a user-defined type, such as a vector, are not mapped. */
  private List<FieldSelector> children(JsonNode type, boolean mapped) {
    return switch (type.path("type").asText()) {
      case "array" -> List.of(part(type.path("elementType"), mapped));
      case "map" -> {
        List<FieldSelector> entry =
            List.of(part(type.path("keyType"), mapped), part(type.path("valueType"), mapped));
        yield List.of(new FieldSelector("", true, null, entry));
      }
      case "udt" -> children(type.path("sqlType"), false);
      default -> {
        List<FieldSelector> inside = new ArrayList<>();
        type.path("fields").forEach(field -> inside.add(selector(field, mapped)));
        yield inside;
      }
    };
  }

  private FieldSelector part(JsonNode type, boolean mapped) {
    return new FieldSelector("", true, null, children(type, mapped));
  }

  private String physicalName(JsonNode field) {
    String name = field.path("name").asText();
    return mapping.equals("none") ? name : field.path("metadata").path(PHYSICAL_NAME).asText(name);
  }
}
