package io.sparktensor.serving.internal;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.face.Faces;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.View;
import io.sparktensor.ml.Port;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** The values of one input, as a column. Nothing is allocated for more than the body holds. */
final class InputData {
  private InputData() {}

  static Column fromBinary(Port port, int[] shape, ByteBuffer bytes) {
    TensorSpec spec = port.spec().orElse(null);
    if (spec != null) {
      return numbers(
          port, Faces.view(Tensor.fromBytes(spec.dtype().orElseThrow(), bytes, shape)), null);
    }
    List<Object> values = new ArrayList<>();
    while (bytes.hasRemaining()) {
      int length = bytes.remaining() < Integer.BYTES ? -1 : bytes.getInt();
      InferRequest.expect(
          length >= 0 && length <= bytes.remaining(),
          "An element is cut short. Put its length, in 4 little-endian bytes, before each.");
      byte[] value = new byte[length];
      bytes.get(value);
      values.add(
          port.dtype().equals(Port.STRING) ? new String(value, StandardCharsets.UTF_8) : value);
    }
    checkCount(shape, values.size());
    return objects(port, values);
  }

  /** The data may be flat or nested. A null is a missing value where a row is one value. */
  static Column fromJson(Port port, int[] shape, JsonParser json, int jsonBytes)
      throws IOException {
    InferRequest.expect(
        !port.dtype().equals(Port.BINARY),
        "It holds files, which JSON cannot. Send it with the binary tensor extension.");
    int count = Shapes.size(DType.BOOL, shape);
    if (count > jsonBytes) {
      throw new TensorException(
          "Its data is too short for the shape "
              + Arrays.toString(shape)
              + ". Send a value for each element.");
    }
    DType dtype = port.spec().flatMap(TensorSpec::dtype).orElse(null);
    View numbers =
        View.allocate(
            dtype == null ? DType.BOOL : dtype.isFloating() ? DType.FLOAT64 : dtype, shape);
    boolean[] present = new boolean[shape[0]];
    Arrays.fill(present, true);
    List<@Nullable Object> strings = new ArrayList<>();
    int at = 0;
    for (JsonToken token = json.nextToken(); token != null; token = json.nextToken()) {
      if (token == JsonToken.END_ARRAY || token == JsonToken.START_ARRAY) {
        checkNesting(json, token, shape, at);
        continue;
      }
      if (at++ >= count) {
        continue;
      }
      if (token == JsonToken.VALUE_NULL && shape.length == 1) {
        present[at - 1] = false;
        strings.add(null);
      } else if (dtype == null) {
        InferRequest.expect(
            token == JsonToken.VALUE_STRING,
            "Its data holds something that is no string. Send strings.");
        strings.add(json.getText());
      } else {
        put(json, numbers, at - 1);
      }
    }
    checkCount(shape, at);
    return dtype == null ? objects(port, strings) : numbers(port, Cast.of(numbers, dtype), present);
  }

  /** A list inside the outermost must end where an axis does, or its rows would shift. */
  private static void checkNesting(JsonParser json, JsonToken token, int[] shape, int at) {
    int depth = 0;
    for (var context = json.getParsingContext(); !context.inRoot(); context = context.getParent()) {
      depth++;
    }
    if (token == JsonToken.END_ARRAY && depth > 0) {
      int size = Arrays.stream(shape).skip(depth).reduce(1, (left, right) -> left * right);
      InferRequest.expect(
          size == 0 || at % size == 0,
          "Its nested data does not have its shape. Correct one, or send the data flat.");
    }
  }

  private static void put(JsonParser json, View numbers, int index) throws IOException {
    DType dtype = numbers.dtype();
    JsonToken token = json.currentToken();
    if (dtype == DType.FLOAT64 && (token.isNumeric() || json.getText().matches("NaN|-?Infinity"))) {
      numbers
          .buffer()
          .putDouble(
              index * Double.BYTES,
              token.isNumeric() ? json.getDoubleValue() : Double.parseDouble(json.getText()));
    } else if (dtype == DType.BOOL && token.isBoolean()) {
      numbers.buffer().put(index, (byte) (json.getBooleanValue() ? 1 : 0));
    } else {
      InferRequest.expect(
          token.isNumeric(),
          "Its data holds something that is no number. Send numbers; a null may stand only for a row of one value.");
      Cast.scalar(json.getNumberValue(), dtype).copyTo(numbers.buffer(), index * dtype.bytes());
    }
  }

  private static Column numbers(Port port, View stacked, boolean @Nullable [] present) {
    TensorSpec spec = port.spec().orElseThrow();
    return spec.kind() == TensorKind.FIXED
        ? Column.ofStacked(port.name(), stacked, present, port.shape().isEmpty())
        : Column.ofTensors(
            port.name(),
            spec,
            IntStream.range(0, stacked.shape()[0]).mapToObj(row -> stacked.at(row)).toList());
  }

  private static Column objects(Port port, List<? extends @Nullable Object> values) {
    return Column.ofValues(port.name(), values, null);
  }

  private static void checkCount(int[] shape, int found) {
    int wanted = Shapes.size(DType.BOOL, shape);
    InferRequest.expect(
        found == wanted,
        "It has %d values, and its shape %s needs %d. Correct one."
            .formatted(found, Arrays.toString(shape), wanted));
  }
}
