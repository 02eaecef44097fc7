package io.sparktensor.spark.internal.sql.functions;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Version;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.compat.Values;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.sql.expressions.Argument;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/** Functions that read a tensor's properties and elements. */
final class InspectFunctions {
  private static final String MATRIX = "tensor(array(array(1, 2, 3), array(4, 5, 6)))";

  private InspectFunctions() {}

  static List<FunctionDefinition> all() {
    return List.of(
        new FunctionDefinition(
            "tensor_version()",
            "Returns the version of the jar.",
            "tensor_version() LIKE '%.%.%' => true",
            call -> Argument.text(Version.read())),
        new FunctionDefinition(
            "tensor_shape(t)",
            "Returns the length of each axis.",
            "tensor_shape(" + MATRIX + ") => [2, 3]",
            call ->
                call.inspect(
                    DataTypes.createArrayType(DataTypes.IntegerType, false),
                    view -> Lists.write(JavaArrays.of(view.shape())))),
        new FunctionDefinition(
            "tensor_dtype(t)",
            "Returns the dtype's name.",
            "tensor_dtype(" + MATRIX + ") => int32",
            call ->
                call.inspect(DataTypes.StringType, view -> Values.text(view.dtype().toString()))),
        new FunctionDefinition(
            "tensor_rank(t)",
            "Returns the number of axes.",
            "tensor_rank(" + MATRIX + ") => 2",
            call -> call.inspect(DataTypes.IntegerType, view -> view.rank())),
        new FunctionDefinition(
            "tensor_size(t)",
            "Returns the number of elements.",
            "tensor_size(" + MATRIX + ") => 6",
            call -> call.inspect(DataTypes.IntegerType, TensorView::size)),
        new FunctionDefinition(
            "tensor_get(t[, index, …])",
            "Returns one element as a plain value. It takes an index per axis, which may be a column; a negative one counts from the end.",
            "tensor_get(" + MATRIX + ", 1, -1) => 6",
            InspectFunctions::get));
  }

  private static Argument get(FunctionCall call) {
    DType dtype = call.knownDType(0);
    List<Argument> inputs = new ArrayList<>(List.of(call.tensor(0)));
    for (int i = 1; i < call.size(); i++) {
      DataType type = call.get(i).type();
      if (!Set.of(
              DataTypes.ByteType,
              DataTypes.ShortType,
              DataTypes.IntegerType,
              DataTypes.LongType,
              DataTypes.NullType)
          .contains(type)) {
        throw call.refusal(i, "an integer", "Cast it first.");
      }
      inputs.add(call.get(i));
    }
    return call.valueOf(
        Schemas.sparkType(dtype),
        inputs,
        values -> {
          TensorView view = FunctionCall.requireDType(Cells.decode((byte[]) values[0]), dtype);
          int[] index = view.shape().clone();
          if (values.length - 1 != index.length) {
            throw new TensorException(
                "%s needs %d indices. Give one per axis, or use tensor_slice."
                    .formatted(view, index.length));
          }
          for (int axis = 0; axis < index.length; axis++) {
            long at = ((Number) values[axis + 1]).longValue();
            if (at < -index[axis] || at >= index[axis]) {
              throw new TensorException(
                  "The index %d is outside axis %d of %s. Count from 0, or back from -1."
                      .formatted(at, axis, view));
            }
            index[axis] = (int) (at < 0 ? at + index[axis] : at);
          }
          return Lists.write(view.at(index));
        });
  }
}
