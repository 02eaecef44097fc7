package io.sparktensor.internal.preprocess;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.DType;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.Chunk;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.ObjectChunk;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.NestedList;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.zip.CRC32;
import org.jspecify.annotations.Nullable;

/**
 * The columns of {@code golden-steps.jsonl}, each of which has a type and rows. A type is a dtype,
 * "string", "decimal" or "binary", alone or after "fixed", "ragged" or one "list" for each axis. A
 * tensor is its shape and its values. In an input, a seed may stand for those values; in a result
 * of over 64, the CRC-32 of their bytes does.
 */
final class GoldenColumns {
  private static final int MOST_LISTED = 64;

  private GoldenColumns() {}

  static Column read(String name, JsonNode column) {
    String[] type = column.path("type").asText().split(" ", -1);
    String element = type[type.length - 1];
    boolean tensors = type[0].equals("fixed") || type[0].equals("ragged");
    List<@Nullable Object> rows = new ArrayList<>();
    for (JsonNode row : column.path("rows")) {
      rows.add(tensors && !row.isNull() ? tensor(row, DType.parse(element)) : value(row, element));
    }
    if (List.of("string", "decimal", "binary").contains(element)) {
      return Column.ofValues(name, rows, null);
    }
    DType dtype = DType.parse(element);
    if (type.length == 1) {
      return Column.of(
          new ColumnType(name, ColumnType.Form.NUMBER, TensorSpec.fixed(dtype), null),
          new ObjectChunk(rows));
    }
    TensorSpec spec =
        TensorSpec.of(type[0].equals("ragged") ? TensorKind.RAGGED : TensorKind.FIXED)
            .withDType(dtype);
    return tensors
        ? Column.of(ColumnType.tensor(name, spec), new ObjectChunk(rows))
        : Column.of(
            new ColumnType(name, ColumnType.Form.LIST, spec, null),
            new Lists(rows, type.length - 1, dtype));
  }

  static Map<String, Object> written(Column column) {
    if (column.type().form() == ColumnType.Form.OTHER) {
      return Map.of("type", "string", "rows", column.values());
    }
    boolean tensors = column.type().isTensor();
    List<@Nullable Object> rows = new ArrayList<>();
    for (TensorView row : column.tensors(null)) {
      rows.add(row == null ? null : tensors ? List.of(row.shape(), values(row)) : number(row, 0));
    }
    String kind = !tensors ? "" : column.type().isRagged() ? "ragged " : "fixed ";
    return Map.of("type", kind + column.spec().dtype().orElseThrow(), "rows", rows);
  }

  private static Object values(TensorView row) {
    if (row.size() <= MOST_LISTED) {
      return IntStream.range(0, row.size()).mapToObj(at -> number(row, at)).toList();
    }
    CRC32 checksum = new CRC32();
    checksum.update(row.bytes());
    return checksum.getValue();
  }

  private static Object number(TensorView row, int at) {
    Object boxed = Elements.box(row.region(at, new int[0]));
    return boxed instanceof Float narrow ? (Object) narrow.doubleValue() : boxed;
  }

  private static TensorView tensor(JsonNode row, DType dtype) {
    JsonNode values = row.path(1);
    int[] shape =
        IntStream.range(0, row.path(0).size())
            .map(axis -> row.path(0).path(axis).asInt())
            .toArray();
    TensorView tensor = TensorView.allocate(dtype, shape);
    for (int at = 0; at < tensor.size(); at++) {
      long place = at + values.asLong();
      TensorView element =
          values.isArray()
              ? scalar(values.path(at), dtype)
              : Cast.scalar(place * place % 251, dtype);
      element.copyTo(tensor.buffer(), tensor.offset() + at * dtype.bytes());
    }
    return tensor;
  }

  private static TensorView scalar(JsonNode value, DType dtype) {
    if (dtype.isFloating()) {
      return Cast.scalar(Double.parseDouble(value.asText()), dtype);
    }
    return value.isBoolean()
        ? Cast.scalar(value.asInt(), dtype)
        : Cast.scalar(value.decimalValue(), dtype);
  }

  private static @Nullable Object value(JsonNode value, String type) {
    if (value.isNull()) {
      return null;
    }
    if (value.isArray()) {
      List<@Nullable Object> items = new ArrayList<>();
      value.forEach(item -> items.add(value(item, type)));
      return items;
    }
    return switch (type) {
      case "string" -> value.asText();
      case "decimal" -> new BigDecimal(value.asText());
      case "binary" -> Base64.getDecoder().decode(value.asText());
      default -> Elements.box(scalar(value, DType.parse(type)));
    };
  }

  /** Rows that are arrays of numbers, as Spark's are. */
  private record Lists(List<@Nullable Object> values, int rank, DType dtype) implements Chunk {
    @Override
    public int rows() {
      return values.size();
    }

    @Override
    public long bytes(int row) {
      return Long.BYTES;
    }

    @Override
    public boolean locate(int column, int row, RowPointer pointer, @Nullable TensorView fill) {
      if (values.get(row) instanceof List<?> items) {
        pointer.point(new Items(items).toTensor(rank, dtype, fill));
        return true;
      }
      return false;
    }

    @Override
    public @Nullable Object value(int column, int row) {
      return values.get(row);
    }
  }

  private record Items(List<?> items) implements NestedList {
    @Override
    public int length() {
      return items.size();
    }

    @Override
    public boolean isNull(int index) {
      return items.get(index) == null;
    }

    @Override
    public NestedList list(int index) {
      return new Items((List<?>) number(index));
    }

    @Override
    public Object number(int index) {
      return requireNonNull(items.get(index));
    }

    @Override
    public @Nullable TensorView numbers() {
      return null;
    }
  }
}
