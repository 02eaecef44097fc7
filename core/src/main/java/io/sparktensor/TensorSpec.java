package io.sparktensor;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import java.io.Serial;
import java.io.Serializable;
import java.util.Arrays;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** What is known about a tensor column: its kind, and perhaps its dtype and the shape of a row. */
@DefaultSerializer(JavaSerializer.class)
public final class TensorSpec implements Serializable {
  /** An axis whose length varies, printed as {@code ?}. */
  public static final int ANY = -1;

  /** The most axes that a tensor may have. */
  public static final int MAX_RANK = 32;

  @Serial private static final long serialVersionUID = 1;

  private final TensorKind kind;
  private final @Nullable DType dtype;
  private final int @Nullable [] shape;

  private TensorSpec(TensorKind kind, @Nullable DType dtype, int @Nullable [] shape) {
    this.kind = kind;
    this.dtype = dtype;
    this.shape = shape;
  }

  /** Returns a spec of unknown dtype and shape. */
  public static TensorSpec of(TensorKind kind) {
    return new TensorSpec(kind, null, null);
  }

  /** Returns the spec of a fixed column. With no lengths, its rows have rank 0. */
  public static TensorSpec fixed(DType dtype, int... shape) {
    return of(TensorKind.FIXED).withDType(dtype).withShape(shape);
  }

  /** Returns the spec of a ragged column whose rows have any shape and rank. */
  public static TensorSpec ragged(DType dtype) {
    return of(TensorKind.RAGGED).withDType(dtype);
  }

  /** Returns the spec of a ragged column, with {@link #ANY} for each axis that varies. */
  public static TensorSpec ragged(DType dtype, int... shape) {
    return ragged(dtype).withShape(shape);
  }

  /** Returns a copy with this dtype. */
  public TensorSpec withDType(DType dtype) {
    return new TensorSpec(kind, dtype, shape);
  }

  /** Returns a copy with this shape of a row. Only a ragged column may use {@link #ANY}. */
  public TensorSpec withShape(int... shape) {
    int lowest = kind == TensorKind.RAGGED ? ANY : 0;
    if (shape.length > MAX_RANK || Arrays.stream(shape).anyMatch(n -> n < lowest)) {
      throw new TensorException(
          "A %s column cannot have the shape %s. Give at most %d lengths of 0 or more; only a ragged column may use TensorSpec.ANY."
              .formatted(kind, Arrays.toString(shape), MAX_RANK));
    }
    return new TensorSpec(kind, dtype, shape.clone());
  }

  /** Returns whether the column is fixed or ragged. */
  public TensorKind kind() {
    return kind;
  }

  /** Returns the dtype, or nothing when it is unknown. */
  public Optional<DType> dtype() {
    return Optional.ofNullable(dtype);
  }

  /** Returns the shape of a row, or nothing when the rank is unknown or varies. */
  public Optional<int[]> shape() {
    return Optional.ofNullable(shape).map(int[]::clone);
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof TensorSpec that
        && kind == that.kind
        && dtype == that.dtype
        && Arrays.equals(shape, that.shape);
  }

  @Override
  public int hashCode() {
    return toString().hashCode();
  }

  @Override
  public String toString() {
    return kind + " " + signature();
  }

  /** Returns the dtype and shape, such as {@code uint8[?,?,3]}; {@code ?[...]} knows neither. */
  public String signature() {
    return (dtype == null ? "?" : dtype.toString())
        + (shape == null ? "[...]" : Arrays.toString(shape).replace(" ", "").replace("-1", "?"));
  }
}
