package io.sparktensor.internal.table;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.formats.ForeignJson;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A Delta table's columns: their types, and their names in the files. */
final class DeltaSchema {
  private final ListableFolder folder;
  private final Map<String, JsonNode> fields = new LinkedHashMap<>();
  private final boolean mapped;

  /** Reads the schema and the column mapping in a log's {@code metaData} action. */
  DeltaSchema(ListableFolder folder, JsonNode metadata) {
    this.folder = folder;
    String mapping = metadata.path("configuration").path("delta.columnMapping.mode").asText("none");
    if (!mapping.equals("none") && !mapping.equals("name")) {
      throw DeltaLog.refusal(folder, "has column mapping by " + mapping, DeltaLog.THROUGH_SPARK);
    }
    this.mapped = mapping.equals("name");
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
    JsonNode metadata = field(name).path("metadata");
    return mapped ? metadata.path("delta.columnMapping.physicalName").asText(name) : name;
  }

  TableColumn column(String name) {
    JsonNode type = field(name).path("type");
    if (mapped && type.toString().contains("physicalName")) {
      throw DeltaLog.refusal(
          folder,
          "has column mapping inside the struct of column \"" + name + "\"",
          "Leave it out with select. Or: " + DeltaLog.THROUGH_SPARK);
    }
    try {
      return TableColumn.of(SparkTypes.field(name, type), null, field(name));
    } catch (TensorException e) {
      throw Failures.inColumn(name, e);
    }
  }
}
