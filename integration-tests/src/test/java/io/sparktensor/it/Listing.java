package io.sparktensor.it;

import static org.apache.spark.sql.functions.col;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.DType;
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.Tensors;
import io.sparktensor.testing.TestFiles;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** Compares a DataFrame with columns described as in fixtures/expected.json. */
final class Listing {
  private Listing() {}

  static void assertMatches(String what, Dataset<Row> frame, JsonNode columns) {
    List<String> names = new ArrayList<>();
    columns.fieldNames().forEachRemaining(names::add);
    assertThat(frame.columns()).as(what).containsExactlyInAnyOrderElementsOf(names);
    List<Row> rows =
        frame
            .select(
                names.stream()
                    .map(
                        name ->
                            columns.get(name).has("type") ? col(name).cast("string") : col(name))
                    .toArray(Column[]::new))
            .collectAsList();
    for (String name : names) {
      JsonNode column = columns.get(name);
      TensorSpec spec = Tensors.describe(frame.schema()).get(name);
      List<Object> expected = new ArrayList<>();
      column.get("rows").forEach(row -> expected.add(row.isNull() ? null : value(column, row)));
      List<Object> actual =
          rows.stream()
              .map(row -> row.get(names.indexOf(name)))
              .map(value -> value instanceof Number number ? exact(number) : value)
              .toList();
      assertThat(actual).as("%s, column %s", what, name).isEqualTo(expected);
      if (column.has("type")) {
        assertThat(frame.schema().apply(name).dataType().simpleString())
            .isEqualTo(column.get("type").asText());
      } else if (spec == null) {
        assertThat(column.get("kind").asText()).isEqualTo("plain");
      } else {
        assertThat(spec.toString())
            .as("%s, column %s", what, name)
            .startsWith(column.get("kind").asText() + " " + column.get("dtype").asText() + "[");
      }
    }
  }

  private static Object value(JsonNode column, JsonNode row) {
    if (!row.isObject()) {
      return row.isTextual()
          ? row.asText()
          : row.isBoolean() ? (Object) row.asBoolean() : exact(row.numberValue());
    }
    return TestFiles.listedTensor(DType.parse(column.get("dtype").asText()), row);
  }

  private static Object exact(Number number) {
    return number instanceof Float || number instanceof Double
        ? (Object) number.doubleValue()
        : new BigInteger(number.toString());
  }
}
