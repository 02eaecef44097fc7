package io.sparktensor.spark.internal.udf;

import static java.util.Objects.requireNonNull;

import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.spark.internal.compat.Values;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** Turns the batches that a function returns into rows, and checks them against one schema. */
public final class RowWriter {
  private final StructType schema;
  private final boolean sampled;
  private final List<String> names;
  private final List<FieldRules> fields;

  /** {@code sampled} tells whether the schema came from a sample run, and not from the user. */
  public RowWriter(StructType schema, boolean sampled) {
    this.schema = schema;
    this.sampled = sampled;
    this.names = List.of(schema.fieldNames());
    this.fields =
        Arrays.stream(schema.fields()).map(field -> new FieldRules(field, sampled)).toList();
  }

  /** Returns rows that share no memory with the batch. */
  public List<Row> write(BatchColumns batch) {
    if (batch.rows() == 0) {
      return List.of();
    }
    List<Column> columns = inOrder(batch);
    Object[][] values = new Object[batch.rows()][schema.size()];
    for (int field = 0; field < schema.size(); field++) {
      List<? extends @Nullable Object> column = fields.get(field).write(columns.get(field));
      for (int row = 0; row < values.length; row++) {
        if (column.get(row) != null) {
          values[row][field] = requireNonNull(column.get(row));
        } else {
          fields.get(field).checkNullable();
        }
      }
    }
    return Arrays.stream(values).map(row -> Values.row(row, schema)).toList();
  }

  FieldRules field(int index) {
    return fields.get(index);
  }

  /** Returns the batch's column for each field. */
  List<Column> inOrder(BatchColumns batch) {
    if (batch.names().equals(names)) {
      return batch.columns();
    }
    Map<String, Column> byName = new HashMap<>();
    batch.columns().forEach(column -> byName.put(column.name(), column));
    if (!byName.keySet().equals(Set.copyOf(names))) {
      throw FieldRules.contradiction(
          "the columns " + batch.names(),
          sampled,
          names.toString(),
          "Return the same columns from every batch.");
    }
    return names.stream().map(name -> requireNonNull(byName.get(name))).toList();
  }
}
