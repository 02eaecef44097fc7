package io.sparktensor.serving.internal;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.ObjectChunk;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.ml.Port;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.IntSummaryStatistics;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Reads JSON data that has a list for each row, when those differ in length. */
final class JsonRows {
  private record Row(int start, int end, int length) {}

  private JsonRows() {}

  /**
   * Returns null if the data is flat or its rows have one length. {@code shape[1]} is -1 or the
   * longest row's length.
   */
  @SuppressWarnings("deprecation") // As in RequestJson.
  static @Nullable Column read(Port port, int[] shape, byte[] body, int start, int end)
      throws IOException {
    List<Row> rows = new ArrayList<>();
    InputData.count(shape);
    try (JsonParser json = Reply.MAPPER.createParser(body, start, end - start)) {
      json.nextToken();
      while (rows.size() <= shape[0] && json.nextToken() == JsonToken.START_ARRAY) {
        int from = start + (int) json.getTokenLocation().getByteOffset();
        int length = 0;
        for (; json.nextToken() != JsonToken.END_ARRAY; length++) {
          json.skipChildren();
        }
        rows.add(new Row(from, start + (int) json.getTokenLocation().getByteOffset() + 1, length));
      }
      IntSummaryStatistics lengths = rows.stream().mapToInt(Row::length).summaryStatistics();
      if (json.currentToken() != JsonToken.END_ARRAY
          || rows.size() != shape[0]
          || (shape[1] >= 0 && (lengths.getMax() != shape[1] || lengths.getMin() == shape[1]))) {
        RequestException.unless(
            shape[1] >= 0,
            "With a length of -1, its data must be %s lists. Send one for each row.",
            shape[0]);
        return null;
      }
    }
    // A row is read as a column of its own, in which no length is open.
    int[] own = Shapes.tail(shape);
    Port item = new Port(port.name(), port.dtype(), Arrays.stream(own).skip(1).boxed().toList());
    List<Object> values = new ArrayList<>();
    for (Row row : rows) {
      own[0] = row.length();
      try (JsonParser json =
          Reply.MAPPER.createParser(body, row.start(), row.end() - row.start())) {
        Column items = JsonData.read(item, own.clone(), json, row.end() - row.start());
        boolean numbers = port.spec().isPresent();
        RequestException.unless(
            !numbers || !items.hasNullRow(), "Row %s has a null. Send numbers.", values.size());
        values.add(numbers ? items.stack(0) : items.values());
      }
    }
    return port.spec().isPresent()
        ? Column.of(
            ColumnType.tensor(port.name(), port.spec().orElseThrow()), new ObjectChunk(values))
        : Column.ofValues(port.name(), values, null);
  }
}
