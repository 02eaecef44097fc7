package io.sparktensor;

import com.esotericsoftware.kryo.DefaultSerializer;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.tensor.Arithmetic;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.Printer;
import io.sparktensor.internal.tensor.TensorView;
import java.io.InvalidObjectException;
import java.io.ObjectInputStream;
import java.io.Serial;
import java.io.Serializable;
import java.nio.ByteBuffer;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * An immutable array of any rank with one {@link DType}.
 *
 * <p>Factories and {@code to…} methods copy. {@link #get}, {@link #slice} and {@link #reshape}
 * return views that share memory, and live as long as what they view. A tensor from a {@link Batch}
 * is a view of reused memory: once the batch's function has returned, reading it throws, so keep a
 * {@link #copy}.
 *
 * <p>Where a factory takes a shape, one length may be -1 for "whatever is left", and no lengths
 * mean one axis. Arithmetic follows NumPy 2: operands broadcast, dtypes promote, a plain number
 * takes the tensor's dtype where its kind allows, integers wrap, and dividing them gives float64.
 */
@DefaultSerializer(Internals.TensorSerializer.class)
public final class Tensor implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  final transient TensorView view;

  Tensor(TensorView view) {
    this.view = view;
  }

  /** Copies the values into a bool tensor of this shape. */
  public static Tensor of(boolean[] values, int... shape) {
    return new Tensor(JavaArrays.fromFlat(values, shape));
  }

  /** Copies the values into an int8 tensor of this shape. For uint8, use {@link #fromBytes}. */
  public static Tensor of(byte[] values, int... shape) {
    return new Tensor(JavaArrays.fromFlat(values, shape));
  }

  /** Copies the values into an int16 tensor of this shape. */
  public static Tensor of(short[] values, int... shape) {
    return new Tensor(JavaArrays.fromFlat(values, shape));
  }

  /** Copies the values into an int32 tensor of this shape. */
  public static Tensor of(int[] values, int... shape) {
    return new Tensor(JavaArrays.fromFlat(values, shape));
  }

  /** Copies the values into an int64 tensor of this shape. */
  public static Tensor of(long[] values, int... shape) {
    return new Tensor(JavaArrays.fromFlat(values, shape));
  }

  /** Copies the values into a float32 tensor of this shape. */
  public static Tensor of(float[] values, int... shape) {
    return new Tensor(JavaArrays.fromFlat(values, shape));
  }

  /** Copies the values into a float64 tensor of this shape. */
  public static Tensor of(double[] values, int... shape) {
    return new Tensor(JavaArrays.fromFlat(values, shape));
  }

  /** Copies what remains in the buffer, and leaves its position alone. */
  public static Tensor of(ShortBuffer values, int... shape) {
    return fill(
        DType.INT16, values.remaining(), shape, out -> out.asShortBuffer().put(values.duplicate()));
  }

  /** Copies what remains in the buffer, and leaves its position alone. */
  public static Tensor of(IntBuffer values, int... shape) {
    return fill(
        DType.INT32, values.remaining(), shape, out -> out.asIntBuffer().put(values.duplicate()));
  }

  /** Copies what remains in the buffer, and leaves its position alone. */
  public static Tensor of(LongBuffer values, int... shape) {
    return fill(
        DType.INT64, values.remaining(), shape, out -> out.asLongBuffer().put(values.duplicate()));
  }

  /** Copies what remains in the buffer, and leaves its position alone. */
  public static Tensor of(FloatBuffer values, int... shape) {
    return fill(
        DType.FLOAT32,
        values.remaining(),
        shape,
        out -> out.asFloatBuffer().put(values.duplicate()));
  }

  /** Copies what remains in the buffer, and leaves its position alone. */
  public static Tensor of(DoubleBuffer values, int... shape) {
    return fill(
        DType.FLOAT64,
        values.remaining(),
        shape,
        out -> out.asDoubleBuffer().put(values.duplicate()));
  }

  /** Copies a rectangular array of primitives of any depth, such as a {@code float[][]}. */
  public static Tensor ofNested(Object array) {
    return new Tensor(JavaArrays.fromNested(array));
  }

  /** Copies little-endian, row-major elements. */
  public static Tensor fromBytes(DType dtype, byte[] bytes, int... shape) {
    return fromBytes(dtype, ByteBuffer.wrap(bytes), shape);
  }

  /**
   * Copies the little-endian, row-major elements that remain in the buffer, whatever its {@code
   * order()} says, and leaves its position alone. For bool, any byte but 0 is true.
   */
  public static Tensor fromBytes(DType dtype, ByteBuffer bytes, int... shape) {
    if (dtype == DType.BOOL) {
      return fromBytes(DType.UINT8, bytes, shape).cast(dtype);
    }
    if (bytes.remaining() % dtype.bytes() != 0) {
      throw new TensorException(
          "%d bytes are no whole number of %s elements. Give %d bytes for each."
              .formatted(bytes.remaining(), dtype, dtype.bytes()));
    }
    return fill(dtype, bytes.remaining() / dtype.bytes(), shape, out -> out.put(bytes.duplicate()));
  }

  /** Returns a tensor of rank 0. An integer dtype must hold the value exactly. */
  public static Tensor scalar(DType dtype, Number value) {
    return new Tensor(Cast.scalar(value, dtype));
  }

  /** Returns zeros. With no lengths, the rank is 0. */
  public static Tensor zeros(DType dtype, int... shape) {
    return new Tensor(Cells.allocate(dtype, shape.clone()));
  }

  /** Returns one value repeated. With no lengths, the rank is 0. */
  public static Tensor full(DType dtype, Number value, int... shape) {
    TensorView result = Cells.allocate(dtype, shape.clone());
    Cast.scalar(value, dtype).repeatInto(result.buffer(), result.offset(), result.size());
    return new Tensor(result);
  }

  /** Copies tensors of one dtype and shape into one with a new first axis. */
  public static Tensor stack(List<Tensor> rows) {
    if (rows.isEmpty()) {
      throw new TensorException(
          "Cannot stack no tensors, which have no shape. Use zeros(dtype, 0, …).");
    }
    return new Tensor(
        Column.ofTensors("rows", TensorSpec.of(TensorKind.FIXED), Internals.views(rows))
            .stack(null));
  }

  private static Tensor fill(DType dtype, int size, int[] shape, Consumer<ByteBuffer> writer) {
    TensorView result = JavaArrays.allocate(dtype, size, shape);
    writer.accept(result.bytes());
    return new Tensor(result);
  }

  /** Returns the type of the elements. */
  public DType dtype() {
    return view.dtype();
  }

  /** Returns the length of each axis, in a new array. */
  public int[] shape() {
    return view.shape().clone();
  }

  /** Returns the number of axes. */
  public int rank() {
    return view.rank();
  }

  /** Returns the number of elements. */
  public int size() {
    return view.size();
  }

  /** Returns the number of bytes that the elements take. */
  public int byteSize() {
    return view.byteSize();
  }

  /** Returns a view with the leading axes fixed: {@code get(2)} is row 2. */
  public Tensor get(int... index) {
    return new Tensor(view.at(index));
  }

  /** Returns a view of the rows from {@code from} up to, but not including, {@code to}. */
  public Tensor slice(int from, int to) {
    return slice(0, from, to);
  }

  /** Returns a view of a range on any axis. */
  public Tensor slice(int axis, int from, int to) {
    return new Tensor(view.slice(axis, from, to));
  }

  /** Returns a view in another shape; a copy, if this is a slice with gaps between its elements. */
  public Tensor reshape(int... shape) {
    return new Tensor(view.reshape(shape));
  }

  /** Returns an equal tensor that shares no memory, and so outlives any batch. */
  public Tensor copy() {
    return new Tensor(view.copy());
  }

  /**
   * Converts the elements. Fractions are cut off and floats are rounded to the nearest.
   *
   * @throws TensorException if a value is outside the dtype's range, or is NaN and it has none
   */
  public Tensor cast(DType dtype) {
    return new Tensor(Cast.of(view, dtype));
  }

  /** Adds elementwise, with broadcasting. */
  public Tensor add(Tensor other) {
    return new Tensor(Arithmetic.ADD.apply(view, other.view));
  }

  /** Adds an integer to each element. An integer dtype must be able to hold it. */
  public Tensor add(long other) {
    return new Tensor(Arithmetic.ADD.apply(view, other));
  }

  /** Adds a number to each element. An integer tensor gives float64. */
  public Tensor add(double other) {
    return new Tensor(Arithmetic.ADD.apply(view, other));
  }

  /** Subtracts elementwise, with broadcasting. */
  public Tensor subtract(Tensor other) {
    return new Tensor(Arithmetic.SUBTRACT.apply(view, other.view));
  }

  /** Subtracts an integer from each element. An integer dtype must be able to hold it. */
  public Tensor subtract(long other) {
    return new Tensor(Arithmetic.SUBTRACT.apply(view, other));
  }

  /** Subtracts a number from each element. An integer tensor gives float64. */
  public Tensor subtract(double other) {
    return new Tensor(Arithmetic.SUBTRACT.apply(view, other));
  }

  /** Multiplies elementwise, with broadcasting. */
  public Tensor multiply(Tensor other) {
    return new Tensor(Arithmetic.MULTIPLY.apply(view, other.view));
  }

  /** Multiplies each element by an integer. An integer dtype must be able to hold it. */
  public Tensor multiply(long other) {
    return new Tensor(Arithmetic.MULTIPLY.apply(view, other));
  }

  /** Multiplies each element by a number. An integer tensor gives float64. */
  public Tensor multiply(double other) {
    return new Tensor(Arithmetic.MULTIPLY.apply(view, other));
  }

  /** Divides elementwise, with broadcasting. Two integer tensors give float64. */
  public Tensor divide(Tensor other) {
    return new Tensor(Arithmetic.DIVIDE.apply(view, other.view));
  }

  /** Divides each element by a number. An integer tensor gives float64. */
  public Tensor divide(double other) {
    return new Tensor(Arithmetic.DIVIDE.apply(view, other));
  }

  /** Returns one element of any dtype. Integers beyond 2^53 are rounded. */
  public double getDouble(int... index) {
    return Elements.asDouble(element(index));
  }

  /** Returns one element of an integer dtype exactly; a bool is 0 or 1. */
  public long getLong(int... index) {
    if (dtype().isFloating()) {
      throw new TensorException("Cannot read " + view + " as a long. Use getDouble, or cast it.");
    }
    TensorView element = element(index);
    return Elements.asLong(dtype() == DType.UINT64 ? Cast.of(element, DType.INT64) : element);
  }

  /** Returns whether one element is not zero. */
  public boolean getBoolean(int... index) {
    return getDouble(index) != 0;
  }

  private TensorView element(int[] index) {
    if (index.length != rank()) {
      throw new TensorException(
          "The index %s names no element of %s. Give one number per axis."
              .formatted(Arrays.toString(index), view));
    }
    return view.at(index);
  }

  /** Copies the elements, row-major. The dtype must be bool. */
  public boolean[] toBooleanArray() {
    return JavaArrays.toFlat(view, boolean[].class);
  }

  /** Copies int8 or bool elements. For the raw bytes of any dtype, use {@link #toBytes}. */
  public byte[] toByteArray() {
    return JavaArrays.toFlat(view, byte[].class);
  }

  /** Copies the elements, row-major. Every value of the dtype must fit in a short. */
  public short[] toShortArray() {
    return JavaArrays.toFlat(view, short[].class);
  }

  /** Copies the elements, row-major. Every value of the dtype must fit in an int. */
  public int[] toIntArray() {
    return JavaArrays.toFlat(view, int[].class);
  }

  /** Copies the elements, row-major. Every value of the dtype must fit in a long. */
  public long[] toLongArray() {
    return JavaArrays.toFlat(view, long[].class);
  }

  /** Copies the elements, row-major. Every value of the dtype must fit in a float exactly. */
  public float[] toFloatArray() {
    return JavaArrays.toFlat(view, float[].class);
  }

  /** Copies the elements, row-major. Cast int64 and uint64 first, since a double may round them. */
  public double[] toDoubleArray() {
    return JavaArrays.toFlat(view, double[].class);
  }

  /** Copies the elements as little-endian, row-major bytes. */
  public byte[] toBytes() {
    return view.copy().buffer().array();
  }

  /** Writes {@link #toBytes} at the buffer's position, and advances it. */
  public void copyTo(ByteBuffer target) {
    if (target.remaining() < byteSize()) {
      throw new TensorException(
          "%s takes %d bytes, and the buffer has room for %d. Give a larger one."
              .formatted(view, byteSize(), target.remaining()));
    }
    view.copyTo(target, target.position());
    target.position(target.position() + byteSize());
  }

  /**
   * Returns whether dtype, shape and the bits of every element are equal. As in Spark's joins and
   * {@code distinct} on a tensor column, a NaN equals itself and 0.0 differs from -0.0.
   */
  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Tensor that
        && dtype() == that.dtype()
        && Arrays.equals(view.shape(), that.view.shape())
        && view.read(mine -> that.view.read(mine::equals));
  }

  @Override
  public int hashCode() {
    return 31 * view.toString().hashCode() + view.read(ByteBuffer::hashCode);
  }

  /** Returns one short line, such as {@code int64[2,2] [[1, 2], [3, 4]]}. */
  @Override
  public String toString() {
    return Printer.print(view);
  }

  @Serial
  private Object writeReplace() {
    return new Serialized(Cells.encode(view));
  }

  @Serial
  private void readObject(ObjectInputStream in) throws InvalidObjectException {
    throw new InvalidObjectException("A tensor is serialized as its cell.");
  }

  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  private record Serialized(byte[] cell) implements Serializable {
    @Serial
    private Object readResolve() {
      return new Tensor(Cells.decode(cell));
    }
  }
}
