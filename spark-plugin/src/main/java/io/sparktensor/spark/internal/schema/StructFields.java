package io.sparktensor.spark.internal.schema;

import java.util.Collection;
import java.util.List;
import java.util.TreeSet;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** Reaches the fields of structs by their dotted names. */
public final class StructFields {
  private StructFields() {}

  /** Adds a column for each name that is no column and leads to a field. */
  public static Dataset<Row> added(Dataset<Row> frame, Collection<String> names) {
    Dataset<Row> result = frame;
    for (String name : new TreeSet<>(names)) {
      org.apache.spark.sql.Column field = has(result.schema(), name) ? null : find(frame, name);
      result = field == null ? result : result.withColumn(name, field);
    }
    return result;
  }

  private static org.apache.spark.sql.@Nullable Column find(Dataset<Row> frame, String name) {
    DataType type = frame.schema();
    org.apache.spark.sql.Column column = null;
    for (String part : name.split("\\.", -1)) {
      if (!(type instanceof StructType struct) || !has(struct, part)) {
        return null;
      }
      type = Schemas.field(struct, part).dataType();
      column = column == null ? Schemas.ref(part) : column.getField(part);
    }
    return column;
  }

  private static boolean has(StructType struct, String name) {
    List<String> names = List.of(struct.fieldNames());
    return names.contains(Schemas.spelled(name, names));
  }
}
