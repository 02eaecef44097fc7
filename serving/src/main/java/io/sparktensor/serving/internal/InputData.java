package io.sparktensor.serving.internal;

import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.ml.Port;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;
import org.eclipse.jetty.http.HttpStatus;
import org.jspecify.annotations.Nullable;

/** Turns the data of one input into a column. It never allocates for more than the body holds. */
final class InputData {
  /** One thread runs the model, and every other request waits while it works through these. */
  private static final int MAX_ROWS = 100_000;

  private InputData() {}

  static Column fromBinary(Port port, int[] shape, ByteBuffer bytes) {
    long count = count(shape);
    if (port.spec().isPresent()) {
      DType dtype = DType.parse(port.dtype());
      RequestException.unless(
          count * dtype.bytes() == bytes.remaining(),
          "It has %s bytes, and its shape %s needs %s. Correct one.",
          bytes.remaining(),
          Arrays.toString(shape),
          count * dtype.bytes());
      return numbers(port, Internals.view(Tensor.fromBytes(dtype, bytes, shape)), null);
    }
    List<Object> values = new ArrayList<>();
    long found = 0;
    for (; bytes.hasRemaining(); found++) {
      int length = bytes.remaining() < Integer.BYTES ? -1 : bytes.getInt();
      RequestException.unless(
          length >= 0 && length <= bytes.remaining(),
          "An element is cut short. Put its length, in 4 little-endian bytes, before each.");
      byte[] value = new byte[length];
      bytes.get(value);
      if (found < count) {
        values.add(element(port, value));
      }
    }
    checkCount(shape, found);
    return values(port, shape[0], values);
  }

  /** Splits strings or files into rows: one value each, or lists if the port has an axis. */
  static Column values(Port port, int rows, List<? extends @Nullable Object> flat) {
    int width = flat.size() / Math.max(1, rows);
    return Column.ofValues(
        port.name(),
        port.shape().isEmpty()
            ? flat
            : IntStream.range(0, rows)
                .mapToObj(row -> flat.subList(row * width, (row + 1) * width))
                .toList(),
        null);
  }

  /**
   * Reads a body with no JSON. As in Triton, it is one row if the input is {@code BYTES} or has an
   * axis that varies. Otherwise its size gives the number of rows.
   */
  static Column fromRaw(Port port, byte[] body) {
    if (port.spec().isEmpty()) {
      return values(port, 1, List.of(element(port, body)));
    }
    List<Integer> pattern = Datatypes.shape(port, port.shape().contains(-1) ? 1 : -1);
    long unit =
        pattern.stream().mapToLong(Math::abs).reduce(1, Math::multiplyExact)
            * DType.parse(port.dtype()).bytes();
    RequestException.unless(
        Collections.frequency(pattern, -1) == 1 && unit > 0 && body.length % unit == 0,
        "A body of %s bytes tells no shape for %s. Send whole rows, or describe it in JSON.",
        body.length,
        port);
    int[] shape =
        pattern.stream().mapToInt(each -> each < 0 ? (int) (body.length / unit) : each).toArray();
    return fromBinary(port, shape, TensorView.wrap(body));
  }

  /** Returns the elements of a shape, or 2^31 if it has more. Refuses too many rows. */
  static long count(int[] shape) {
    if (shape[0] > MAX_ROWS) {
      throw new RequestException(
          HttpStatus.PAYLOAD_TOO_LARGE_413,
          "The shape has %d rows, over the limit of %d. Split the request."
              .formatted(shape[0], MAX_ROWS));
    }
    return Arrays.stream(shape)
        .asLongStream()
        .reduce(1, (left, right) -> Math.min(left * right, 1L << 31));
  }

  static void checkCount(int[] shape, long found) {
    RequestException.unless(
        found == count(shape),
        "It has %s values, and its shape %s needs %s. Correct one.",
        found,
        Arrays.toString(shape),
        count(shape));
  }

  static Column numbers(Port port, TensorView stacked, boolean @Nullable [] present) {
    TensorSpec spec = port.spec().orElseThrow();
    return spec.kind() == TensorKind.FIXED
        ? Column.ofStacked(port.name(), stacked, present, port.shape().isEmpty())
        : Column.ofTensors(
            port.name(),
            spec,
            IntStream.range(0, stacked.shape()[0]).mapToObj(row -> stacked.at(row)).toList());
  }

  private static Object element(Port port, byte[] value) {
    return port.dtype().equals(Port.STRING) ? new String(value, StandardCharsets.UTF_8) : value;
  }
}
