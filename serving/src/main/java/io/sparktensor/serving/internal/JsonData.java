package io.sparktensor.serving.internal;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.ml.Port;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** Reads the {@code data} of one input, flat or nested, straight into a tensor of its dtype. */
@SuppressWarnings("ArrayRecordComponent") // Never compared.
record JsonData(Port port, int[] shape, JsonParser json) {

  private interface Values {
    void put(int index) throws IOException;
  }

  /** A null is a missing value where a row is one value. */
  static Column read(Port port, int[] shape, JsonParser json, int jsonBytes) throws IOException {
    RequestException.unless(
        !port.dtype().equals(Port.BINARY),
        "It holds files, which JSON cannot. Send it with the binary tensor extension.");
    // Each value takes a character and a comma.
    RequestException.unless(
        InputData.count(shape) <= Math.max(1024, jsonBytes / 2),
        "Its data is too short for the shape %s. Send a value for each element.",
        Arrays.toString(shape));
    JsonData data = new JsonData(port, shape, json);
    return port.spec().isEmpty() ? data.strings() : data.numbers(DType.parse(port.dtype()));
  }

  private Column strings() throws IOException {
    @Nullable String[] strings = new String[(int) InputData.count(shape)];
    walk(
        index -> {
          RequestException.unless(
              json.currentToken() == JsonToken.VALUE_STRING,
              "Its data holds something that is no string. Send strings.");
          strings[index] = json.getText();
        });
    return InputData.values(port, shape[0], Arrays.<@Nullable String>asList(strings));
  }

  private Column numbers(DType dtype) throws IOException {
    TensorView numbers = TensorView.allocate(dtype, shape);
    ByteBuffer wide = TensorView.wrap(new byte[Long.BYTES]);
    Cast cast = new Cast(dtype);
    boolean[] present =
        walk(
            index -> {
              try {
                DType from = readNumber(dtype, wide);
                cast.convert(from, wide, 0, numbers.buffer(), index * dtype.bytes(), 1);
              } catch (TensorException e) {
                throw RequestException.bad(
                    "%s cannot hold %s, which is outside its range or precision. Send a number that %s can hold.",
                    dtype, json.getText(), Datatypes.of(port));
              }
            });
    return InputData.numbers(port, numbers, present);
  }

  /** Puts the current value at the start of a buffer, and returns its dtype there. */
  private DType readNumber(DType dtype, ByteBuffer into) throws IOException {
    JsonToken token = json.currentToken();
    if (dtype.isFloating() && (token.isNumeric() || json.getText().matches("NaN|-?Infinity"))) {
      into.putDouble(
          0, token.isNumeric() ? json.getDoubleValue() : Double.parseDouble(json.getText()));
      return DType.FLOAT64;
    }
    if (dtype == DType.BOOL && token.isBoolean()) {
      into.put(0, (byte) (json.getBooleanValue() ? 1 : 0));
      return dtype;
    }
    RequestException.unless(
        token.isNumeric(),
        "Its data holds something that is no number. Send numbers; a null may stand only for a row of one value.");
    Number value = json.getNumberValue();
    if (dtype != DType.BOOL && (value instanceof Integer || value instanceof Long)) {
      into.putLong(0, value.longValue());
      return DType.INT64;
    }
    Cast.scalar(value, dtype).copyTo(into, 0);
    return dtype;
  }

  /** Visits each value that is not null, and returns which rows are not null. */
  private boolean[] walk(Values values) throws IOException {
    // The elements in a list at each depth. The last is for rows of one value, sent as [rows, 1].
    long[] sizes = new long[shape.length + 1];
    sizes[shape.length] = 1;
    for (int axis = shape.length - 1; axis >= 0; axis--) {
      sizes[axis] = sizes[axis + 1] * shape[axis];
    }
    boolean[] present = new boolean[shape[0]];
    Arrays.fill(present, true);
    int depth = 0;
    int at = 0;
    for (JsonToken token = json.nextToken(); token != null; token = json.nextToken()) {
      if (token == JsonToken.START_ARRAY) {
        checkNesting(++depth <= sizes.length);
      } else if (token == JsonToken.END_ARRAY) {
        // A list inside the outermost must end where an axis does, or its rows would shift.
        checkNesting(--depth == 0 || sizes[depth] == 0 || at % sizes[depth] == 0);
      } else if (at++ < sizes[0]) {
        if (token == JsonToken.VALUE_NULL && shape.length == 1) {
          present[at - 1] = false;
        } else {
          values.put(at - 1);
        }
      }
    }
    InputData.checkCount(shape, at);
    return present;
  }

  private static void checkNesting(boolean holds) {
    RequestException.unless(
        holds, "Its nested data does not have its shape. Correct one, or send the data flat.");
  }
}
