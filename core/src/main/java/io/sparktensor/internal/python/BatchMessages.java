package io.sparktensor.internal.python;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.DType;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.ObjectChunk;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.column.RowShapes;
import io.sparktensor.internal.python.MessageChannel.Message;
import io.sparktensor.internal.tensor.Lease;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.LongBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Converts a batch to and from a message, in the layout that Python's {@code _serving/_messages.py}
 * uses too. A column of numbers or bytes takes three buffers: which rows are not null, their
 * shapes, and their elements. Any other column is JSON in the header.
 */
public final class BatchMessages {
  private BatchMessages() {}

  public static Message write(BatchColumns batch) {
    Message message = new Message(MessageChannel.newHeader(), new ArrayList<>());
    ArrayNode columns = message.header().putArray("columns");
    for (Column column : batch.columns()) {
      ObjectNode entry = columns.addObject().put("name", column.name());
      ColumnType type = column.type();
      if (type.form() != ColumnType.Form.OTHER) {
        String form = type.isTensor() ? type.spec().kind().name() : type.form().name();
        add(message, entry.put("form", form.toLowerCase(Locale.ROOT)), column.concatenate(null));
        continue;
      }
      List<@Nullable Object> values = new ArrayList<>();
      IntStream.range(0, column.rows()).forEach(row -> values.add(column.listed(row)));
      if (values.stream().anyMatch(byte[].class::isInstance)) {
        add(message, entry.put("form", "binary"), files(column.name(), values));
      } else {
        entry.put("form", "json").putPOJO("values", plain(values));
      }
    }
    return message;
  }

  public static BatchColumns read(Message message) {
    Iterator<byte[]> buffers = message.buffers().iterator();
    List<Column> columns = new ArrayList<>();
    for (JsonNode entry : message.header().path("columns")) {
      String name = entry.path("name").asText();
      String form = entry.path("form").asText();
      if (form.equals("json")) {
        List<?> values = MessageChannel.JSON.convertValue(entry.path("values"), List.class);
        columns.add(Column.of(other(name), new ObjectChunk(values)));
      } else {
        columns.add(column(name, form, rows(entry, buffers)));
      }
    }
    return BatchColumns.onHeap(columns);
  }

  private static ColumnType other(String name) {
    return new ColumnType(name, ColumnType.Form.OTHER, TensorSpec.of(TensorKind.FIXED), null);
  }

  private static Column column(String name, String form, RaggedChunk rows) {
    DType dtype = rows.values().dtype();
    TensorSpec fixed = TensorSpec.of(TensorKind.FIXED).withDType(dtype);
    return switch (form) {
      case "binary" -> {
        List<byte @Nullable []> files = new ArrayList<>();
        for (int row = 0; row < rows.rows(); row++) {
          TensorView file = rows.value(0, row);
          files.add(file == null ? null : file.copy().buffer().array());
        }
        yield Column.of(other(name), new ObjectChunk(files));
      }
      case "number" -> {
        Column each = Column.of(ColumnType.tensor(name, TensorSpec.fixed(dtype)), rows);
        yield Column.ofStacked(
            name, each.stack(0), each.hasNullRow() ? each.present() : null, true);
      }
      case "list" -> Column.of(new ColumnType(name, ColumnType.Form.LIST, fixed, null), rows);
      case "fixed" -> Column.of(ColumnType.tensor(name, fixed), rows);
      default -> Column.ofRagged(name, rows);
    };
  }

  private static RaggedChunk rows(JsonNode entry, Iterator<byte[]> buffers) {
    byte[] present = buffers.next();
    LongBuffer lengths = TensorView.wrap(buffers.next()).asLongBuffer();
    ByteBuffer elements = TensorView.wrap(buffers.next());
    DType dtype = DType.parse(entry.path("dtype").asText());
    int[] dims = new int[entry.path("rank").intValue()];
    RowShapes shapes = new RowShapes(present.length);
    for (byte isPresent : present) {
      Arrays.setAll(dims, unused -> (int) lengths.get());
      int[] own = Arrays.stream(dims).takeWhile(length -> length >= 0).toArray();
      if (isPresent == 0) {
        shapes.addNull();
      } else {
        shapes.add(own, own.length, Shapes.size(dtype, own));
      }
    }
    int[] count = {elements.capacity() / dtype.bytes()};
    return new RaggedChunk(
        new TensorView(dtype, count, elements, 0, Lease.FOREVER), shapes, dims.length);
  }

  private static void add(Message message, ObjectNode entry, RaggedChunk rows) {
    entry.put("dtype", rows.values().dtype().toString()).put("rank", rows.rank());
    byte[] present = new byte[rows.rows()];
    for (int row = 0; row < present.length; row++) {
      present[row] = (byte) (rows.shapes().isNull(row) ? 0 : 1);
    }
    message.buffers().add(present);
    message.buffers().add(rows.shapes().shapes(rows.rank()).buffer().array());
    message.buffers().add(rows.values().copy().buffer().array());
  }

  private static RaggedChunk files(String name, List<@Nullable Object> values) {
    List<@Nullable TensorView> files = new ArrayList<>();
    for (byte[] file : Checks.allOf(name, values, byte[].class)) {
      files.add(
          file == null
              ? null
              : new TensorView(
                  DType.UINT8, new int[] {file.length}, TensorView.wrap(file), 0, Lease.FOREVER));
    }
    return Column.ofTensors(name, TensorSpec.ragged(DType.UINT8), files).concatenate(null);
  }

  /** Dates, times and decimals go as text, which Python casts. */
  private static @Nullable Object plain(@Nullable Object value) {
    if (value instanceof List<?> items) {
      return items.stream().<@Nullable Object>map(BatchMessages::plain).toList();
    }
    if (value instanceof BigDecimal decimal) {
      return decimal.toPlainString();
    }
    if (value instanceof java.sql.Timestamp time) {
      return time.toInstant().toString();
    }
    return value == null
            || value instanceof Number
            || value instanceof Boolean
            || value instanceof Map
        ? value
        : value.toString();
  }
}
