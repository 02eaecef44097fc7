package io.sparktensor.spark.internal.sql.functions;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.tensor.Arithmetic;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Rearrange;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.Slices;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.sql.expressions.Argument;
import io.sparktensor.udt.internal.TensorFields;
import java.util.Arrays;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.util.GenericArrayData;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;

/** Functions that change shapes, and leave the elements as they are. */
final class RearrangeFunctions {
  private static final String PAIR = "tensor(array(1, 2))";
  private static final String MATRIX = "tensor(array(array(1, 2), array(3, 4)))";
  private static final UnaryOperator<DType> SAME = UnaryOperator.identity();

  private RearrangeFunctions() {}

  static List<FunctionDefinition> all() {
    return List.of(
        new FunctionDefinition(
            "tensor_reshape(t, shape)",
            "Arranges the elements in a shape, in which one length may be -1.",
            "tensor_reshape(" + PAIR + ", array(-1, 1)) => int32[2,1] [[1], [2]]",
            call -> {
              int[] shape = requireNonNull(call.integers(1));
              return call.map(SAME, view -> view.reshape(shape));
            }),
        new FunctionDefinition(
            "tensor_transpose(t[, axes])",
            "Puts the axes in the given order, or by default reverses them.",
            "tensor_transpose(" + MATRIX + ") => int32[2,2] [[1, 3], [2, 4]]",
            call -> {
              int[] axes = call.integers(1);
              return call.map(SAME, view -> Rearrange.transpose(view, axes));
            }),
        new FunctionDefinition(
            "tensor_slice(t, slices)",
            "Indexes as inside NumPy's brackets: with numbers, start:stop:step, ... and None.",
            "tensor_slice(" + MATRIX + ", '::-1, 0') => int32[2] [3, 1]",
            call -> call.map(SAME, new Slices(call.text(1))::apply)),
        new FunctionDefinition(
            "tensor_squeeze(t[, axis])",
            "Removes an axis of length 1, or by default all such axes.",
            "tensor_squeeze(tensor(array(array(1, 2)))) => int32[2] [1, 2]",
            call -> {
              Integer axis = call.integer(1);
              return call.map(SAME, view -> Rearrange.squeeze(view, axis));
            }),
        new FunctionDefinition(
            "tensor_unsqueeze(t, axis)",
            "Inserts an axis of length 1.",
            "tensor_unsqueeze(" + PAIR + ", 0) => int32[1,2] [[1, 2]]",
            call -> {
              int axis = call.integer(1, 0);
              return call.map(SAME, view -> Rearrange.unsqueeze(view, axis));
            }),
        new FunctionDefinition(
            "tensor_flatten(t)",
            "Puts all elements on one axis.",
            "tensor_flatten(" + MATRIX + ") => int32[4] [1, 2, 3, 4]",
            call -> call.map(SAME, Rearrange::flatten)),
        new FunctionDefinition(
            "tensor_concat(t[, t, …][, axis])",
            "Joins tensors on an axis, by default the first.",
            "tensor_concat(" + PAIR + ", tensor(array(3))) => int32[3] [1, 2, 3]",
            call -> join(call, false)),
        new FunctionDefinition(
            "tensor_stack(t[, t, …][, axis])",
            "Joins tensors of one shape on a new axis, by default the first.",
            "tensor_stack(" + PAIR + ", " + PAIR + ", 1) => int32[2,2] [[1, 1], [2, 2]]",
            call -> join(call, true)),
        new FunctionDefinition(
            "tensor_pad(t, widths[, fill])",
            "Pads with a fill, which is 0 by default. The widths say how much to add before and after each axis in turn; a single pair applies to all axes.",
            "tensor_pad(" + PAIR + ", array(1, 2), 9) => int32[5] [9, 1, 2, 9, 9]",
            call -> {
              int[] widths = requireNonNull(call.integers(1));
              Number fill = call.number(2, 0);
              return call.map(SAME, view -> Rearrange.pad(view, widths, fill));
            }),
        new FunctionDefinition(
            "tensor_pad_to(t, length[, fill[, side]])",
            "Pads or truncates the first axis to a length. The fill is 0 by default, and the side is right (the default) or left. The result is fixed, unless another axis varies.",
            "tensor_pad_to(" + PAIR + ", 3, 9, 'left') => int32[3] [9, 1, 2]",
            RearrangeFunctions::padTo),
        new FunctionDefinition(
            "tensor_explode(t)",
            "Returns a row for each index of the first axis, in a column named value. Like explode, it returns no row for a null.",
            "tensor_explode(tensor(array(array(1, 2)))) => int32[2] [1, 2]",
            RearrangeFunctions::explode));
  }

  private enum Side {
    LEFT,
    RIGHT
  }

  private static Argument padTo(FunctionCall call) {
    int length = Checks.atLeast("The length", call.integer(1, 0), 0);
    Number fill = call.number(2, 0);
    boolean left = call.choice(3, Side.RIGHT) == Side.LEFT;
    int[] shape = call.spec(0).shape().orElse(null);
    if (shape != null && shape.length == 0) {
      throw call.refusal(0, "a tensor with an axis", "Reshape it first.");
    }
    return call.mapToShape(
        shape == null ? null : Shapes.prepend(length, Shapes.tail(shape)),
        TensorKind.FIXED,
        row -> {
          int own = row.shape()[Rearrange.axis(0, row.rank(), row)];
          int[] widths = new int[2 * row.rank()];
          widths[left ? 0 : 1] = Math.max(0, length - own);
          int start = left ? Math.max(0, own - length) : 0;
          return Rearrange.pad(row.slice(0, start, start + Math.min(own, length)), widths, fill);
        });
  }

  private static Argument join(FunctionCall call, boolean newAxis) {
    int count =
        call.size() > 1 && call.get(call.size() - 1).spec() == null ? call.size() - 1 : call.size();
    int axis = call.integer(count, 0);
    return call.combine(
        IntStream.range(0, count).mapToObj(call::tensor).toList(),
        Arithmetic::promote,
        views -> newAxis ? Rearrange.stack(views, axis) : Rearrange.concat(views, axis));
  }

  private static Argument explode(FunctionCall call) {
    TensorSpec whole = call.spec(0);
    TensorSpec row =
        whole
            .shape()
            .filter(shape -> shape.length > 0)
            .map(shape -> whole.withShape(Shapes.tail(shape)))
            .orElse(whole);
    DataType rows =
        DataTypes.createArrayType(
            new StructType().add(TensorFields.field(Schemas.VALUE, row)), false);
    return call.inspect(
            rows,
            view -> {
              int length = view.shape()[Rearrange.axis(0, view.rank(), view)];
              Object[] structs = new Object[length];
              Arrays.setAll(
                  structs, i -> new GenericInternalRow(new Object[] {Cells.encode(view.at(i))}));
              return new GenericArrayData(structs);
            })
        .inlined();
  }
}
