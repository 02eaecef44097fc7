package io.sparktensor.ml;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.TensorView;
import java.io.Serializable;
import java.math.BigDecimal;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;

/**
 * The name, dtype and shape of a column in a model's signature.
 *
 * @param name the column's name
 * @param dtype a {@link DType}'s name, or {@code string} or {@code binary}
 * @param shape that of a row: empty for one value, and with -1 for a length that varies
 */
@DefaultSerializer(JavaSerializer.class)
public record Port(String name, String dtype, List<Integer> shape) implements Serializable {
  /** The dtype of a column of text. */
  public static final String STRING = "string";

  /** The dtype of a column of bytes, such as image files. */
  public static final String BINARY = "binary";

  /** Returns the column's tensor spec, or nothing for strings and bytes. */
  public Optional<TensorSpec> spec() {
    if (dtype.equals(STRING) || dtype.equals(BINARY)) {
      return Optional.empty();
    }
    return Optional.of(
        TensorSpec.of(shape.contains(TensorSpec.ANY) ? TensorKind.RAGGED : TensorKind.FIXED)
            .withDType(DType.parse(dtype))
            .withShape(shape.stream().mapToInt(Integer::intValue).toArray()));
  }

  /** Returns a copy in which the chosen axes have this length. */
  Port with(IntPredicate axes, int length) {
    return new Port(
        name,
        dtype,
        IntStream.range(0, shape.size())
            .mapToObj(i -> axes.test(i) ? length : shape.get(i))
            .toList());
  }

  /**
   * Returns the port of a raw input. A decimal becomes a number, and an encoder's arrays may have
   * any length.
   */
  static Port ofInput(Batch example, String name, boolean encodedEach) {
    Column column = Internals.columns(example).column(name);
    if (column.type().form() != ColumnType.Form.OTHER) {
      Port port = of(example, name);
      return encodedEach ? new Port(name, port.dtype, List.of(TensorSpec.ANY)) : port;
    }
    if (encodedEach) {
      return new Port(name, STRING, List.of(TensorSpec.ANY));
    }
    Object first = column.values().stream().filter(Objects::nonNull).findFirst().orElse(null);
    return first instanceof BigDecimal decimal
        ? new Port(name, (decimal.scale() > 0 ? DType.FLOAT64 : DType.INT64).toString(), List.of())
        : of(example, name);
  }

  /** Returns a column's port. What its hint leaves open is taken from its first value. */
  static Port of(Batch example, String name) {
    Column column = Internals.columns(example).column(name);
    boolean numeric = column.type().form() != ColumnType.Form.OTHER;
    Object first =
        (numeric ? column.tensors(0) : column.values())
            .stream().filter(Objects::nonNull).findFirst().orElse(null);
    if (first instanceof TensorView row) {
      int[] shape = row.shape().clone();
      if (column.type().isRagged()) {
        Arrays.fill(shape, TensorSpec.ANY);
        shape = column.type().spec().shape().orElse(shape);
      }
      return new Port(name, row.dtype().toString(), Arrays.stream(shape).boxed().toList());
    }
    if (first instanceof String || first instanceof byte[]) {
      return new Port(name, first instanceof String ? STRING : BINARY, List.of());
    }
    throw new TensorException(
        "Column \"%s\" of the example has %s, and a request holds numbers, tensors, strings or bytes. Cast it, drop it, or give other rows."
            .formatted(
                name, first == null ? "only nulls" : "a " + first.getClass().getSimpleName()));
  }

  @Override
  public String toString() {
    return name + ": " + spec().map(TensorSpec::signature).orElse(dtype);
  }
}
