package io.sparktensor.spark.internal.source.snapshot;

import io.sparktensor.TensorException;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.snapshot.Manifest;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.TypeForms;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Describes a DataFrame's columns for a manifest, and checks those of an append. */
final class SnapshotColumns {
  private static final String CLASSES = "sparktensor.classes";

  private SnapshotColumns() {}

  /** Returns a manifest with no blocks. */
  static Manifest describe(StructType schema) {
    List<Manifest.ColumnEntry> columns =
        Schemas.columns(schema).stream()
            .map(
                column ->
                    Manifest.ColumnEntry.of(
                        column, Schemas.isVector(schema.apply(column.name()).dataType())))
            .toList();
    return new Manifest(columns, schema.asNullable().json(), List.of(), false);
  }

  /** Returns the rows with their columns in the snapshot's order. */
  static Dataset<Row> aligned(Dataset<Row> data, StructType stored) {
    checkAppend(data.schema(), stored);
    return data.select(Arrays.stream(stored.fieldNames()).map(Schemas::ref).toArray(Column[]::new));
  }

  static void checkAppend(StructType given, StructType stored) {
    if (!types(given).equals(types(stored))) {
      throw new TensorException(
          "Cannot append %s to a snapshot of %s. Give it the same columns and types."
              .formatted(given.catalogString(), stored.catalogString()));
    }
    for (StructField field : stored.fields()) {
      checkClasses(field.name(), given.apply(field.name()).metadata(), field.metadata());
    }
  }

  /**
   * Refuses class names that differ. Spark drops metadata in many expressions, so labels with no
   * names are accepted.
   */
  static void checkClasses(String column, Metadata ofRows, Metadata ofSnapshot) {
    List<String> given = classes(ofRows);
    List<String> stored = classes(ofSnapshot);
    if (given.isEmpty() || stored.isEmpty() || given.equals(stored)) {
      return;
    }
    int label = 0;
    while (label < Math.min(given.size(), stored.size())
        && given.get(label).equals(stored.get(label))) {
      label++;
    }
    throw new TensorException(
        "In column \"%s\", the label %d is %s in these rows and %s in the snapshot. Number the rows by the snapshot's classes, or write a new one with all rows."
            .formatted(column, label, nameOf(given, label), nameOf(stored, label)));
  }

  private static String nameOf(List<String> classes, int label) {
    return label < classes.size() ? '"' + classes.get(label) + '"' : "no class";
  }

  private static List<String> classes(Metadata metadata) {
    return metadata.contains(CLASSES) ? List.of(metadata.getStringArray(CLASSES)) : List.of();
  }

  /** Tensors get one form, since those that were made with no jar hold the same cells. */
  private static Map<String, DataType> types(StructType schema) {
    return Schemas.columns(schema).stream()
        .map(ColumnType::name)
        .collect(
            Collectors.toMap(
                name -> name,
                name -> TypeForms.like(schema.apply(name).dataType(), null, true).asNullable()));
  }
}
