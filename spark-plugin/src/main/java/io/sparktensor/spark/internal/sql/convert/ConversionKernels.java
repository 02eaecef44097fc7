package io.sparktensor.spark.internal.sql.convert;

import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Rearrange;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.sql.expressions.Kernel;
import io.sparktensor.udt.internal.TensorFields;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.ml.linalg.SQLDataTypes;
import org.apache.spark.sql.types.DataType;
import org.jspecify.annotations.Nullable;

/**
 * The row-by-row conversions that both the SQL functions and the methods of {@code Tensors} run.
 */
public final class ConversionKernels {
  /** The rank that asks {@link #toArray} for one flat array, whatever the tensor's rank. */
  public static final int FLAT = -1;

  private ConversionKernels() {}

  /**
   * Converts a tensor, number, array or vector to a cell that fits a spec.
   *
   * @param fill what a null inside an array becomes
   */
  public static Kernel toTensor(
      String column, DataType input, TensorSpec spec, @Nullable Number fill) {
    return Kernel.ofColumn(
        "tensor",
        column,
        Arrays.asList(spec, fill),
        TensorFields.type(spec.kind()),
        values -> {
          TensorView view =
              values[0] instanceof byte[] cell
                  ? Cells.decode(cell)
                  : Lists.read(
                      values[0],
                      input,
                      fill == null || Lists.depth(input) == 0
                          ? null
                          : Cast.scalar(fill, spec.dtype().orElseThrow()));
          return Cells.encode(
              shaped(column, input, spec, Cast.of(view, spec.dtype().orElse(view.dtype()))));
        });
  }

  private static TensorView shaped(
      String column, DataType input, TensorSpec spec, TensorView view) {
    int[] shape = spec.shape().orElse(null);
    if (shape == null || Shapes.matches(shape, view.shape())) {
      return view;
    }
    // A flat array has no shape of its own, and empty nested ones do not show their inner lengths.
    int depth = Lists.depth(input);
    boolean shapeless =
        (depth == 1 && shape.length != 1)
            || (depth > 1 && view.shape()[0] == 0 && depth == shape.length && shape[0] <= 0);
    if (shapeless && Arrays.stream(shape).filter(length -> length == TensorSpec.ANY).count() <= 1) {
      return view.reshape(shape);
    }
    throw new TensorException(
        "A row is %s, but the column is to have the shape %s, as declared or as its first row has. Correct the spec, resize the row, or use Tensors.asRagged(df, \"%s\")."
            .formatted(view, Shapes.format(shape), column));
  }

  /** Converts a cell to {@code rank} nested Spark arrays, or to one for {@link #FLAT}. */
  public static Kernel toArray(String column, DType dtype, int rank) {
    return Kernel.ofColumn(
        "tensor_to_array",
        column,
        List.of(dtype, rank),
        Schemas.nestedArrays(dtype, rank == FLAT ? 1 : rank, false),
        cells -> {
          TensorView view = Cells.decode((byte[]) cells[0]);
          if (view.dtype() != dtype) {
            throw new TensorException(
                "A row is %s, but the column is %s. Give it one dtype with tensor_cast or Tensors.cast."
                    .formatted(view, dtype));
          }
          if (rank != FLAT && view.rank() != rank) {
            throw new TensorException(
                "A row is %s, but others have %d axes. Use Tensors.toArray, which is flat."
                    .formatted(view, rank));
          }
          return Lists.write(rank == FLAT ? Rearrange.flatten(view) : view);
        });
  }

  /** Converts a cell to a dense MLlib vector. */
  public static Kernel toVector(String column) {
    return Kernel.ofColumn(
        "tensor_to_vector",
        column,
        List.of(),
        SQLDataTypes.VectorType(),
        cells -> {
          Tensor tensor = Internals.tensor(Cells.decode((byte[]) cells[0]));
          Tensor wide = tensor.cast(DType.FLOAT64);
          if (!tensor.dtype().fitsIn(DType.FLOAT64) && !wide.cast(tensor.dtype()).equals(tensor)) {
            throw new TensorException(
                "A vector holds float64, which would round an %s value. If that is fine, call Tensors.cast first."
                    .formatted(tensor.dtype()));
          }
          return Lists.writeVector(wide.toDoubleArray());
        });
  }
}
