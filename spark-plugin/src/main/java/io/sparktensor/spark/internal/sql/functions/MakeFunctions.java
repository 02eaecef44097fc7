package io.sparktensor.spark.internal.sql.functions;

import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Signatures;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.sql.convert.ConversionKernels;
import io.sparktensor.spark.internal.sql.convert.PlainForm;
import io.sparktensor.spark.internal.sql.expressions.Argument;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import org.apache.spark.sql.types.DataTypes;
import org.jspecify.annotations.Nullable;

/** Functions that make tensors, and turn them into other things. */
final class MakeFunctions {
  private MakeFunctions() {}

  static List<FunctionDefinition> all() {
    return List.of(
        new FunctionDefinition(
            "tensor(values[, shape[, dtype]])",
            "Makes a tensor from arrays, an MLlib vector or a number. A flat array is arranged in the shape, and a length of -1 makes the column ragged. The second argument may be the dtype instead.",
            "tensor(array(1, 2, 3, 4), array(2, 2), 'uint8') => uint8[2,2] [[1, 2], [3, 4]]",
            MakeFunctions::tensor),
        new FunctionDefinition(
            "tensor_to_array(t)",
            "Returns the elements as a flat, row-major array.",
            "tensor_to_array(tensor(array(array(1, 2), array(3, 4)))) => [1, 2, 3, 4]",
            call ->
                Argument.call(
                    ConversionKernels.toArray(
                        call.tensor(0).toString(), call.knownDType(0), ConversionKernels.FLAT),
                    List.of(call.tensor(0)))),
        new FunctionDefinition(
            "tensor_to_plain(t[, signature])",
            "Converts to types that any engine reads: nested arrays for a fixed column, and a struct of data and shape for a ragged one. If the column has lost its hint, give a signature such as uint8[8,8].",
            "tensor_to_plain(tensor(array(1, 2), array(2, 1)), 'int32[2,1]') => [[1], [2]]",
            call ->
                Argument.call(
                    PlainForm.unpack(
                        call.tensor(0).toString(),
                        call.size() > 1
                            ? Signatures.parse(call.spec(0).kind(), call.text(1))
                            : call.spec(0)),
                    List.of(call.tensor(0)))),
        new FunctionDefinition(
            "tensor_cast(t, dtype)",
            "Converts the elements. Unlike in NumPy, a value out of range is an error.",
            "tensor_cast(tensor(array(1.9, -1.9)), 'int8') => int8[2] [1, -1]",
            call -> {
              DType dtype = DType.parse(call.text(1));
              return call.mapTo(call.spec(0).withDType(dtype), view -> Cast.of(view, dtype));
            }),
        new FunctionDefinition(
            "tensor_as_ragged(t)",
            "Makes a ragged column of tensors, arrays or vectors.",
            "tensor_as_ragged(array(1, 2)) => int32[2] [1, 2]",
            call -> convert(call, TensorSpec.of(TensorKind.RAGGED))),
        new FunctionDefinition(
            "tensor_as_fixed(t[, shape])",
            "Makes a fixed column. If a shape is given, a row with another shape is an error.",
            "tensor_as_fixed(tensor_as_ragged(array(1, 2)), array(2)) => int32[2] [1, 2]",
            call -> convert(call, shaped(TensorSpec.of(TensorKind.FIXED), call.integers(1)))),
        new FunctionDefinition(
            "tensor_to_cell(t)",
            "Returns the stored cell, header included, as binary.",
            "hex(tensor_to_cell(tensor(array(7Y)))) => D40101010100000007",
            call -> call.inspect(DataTypes.BinaryType, Cells::encode)),
        new FunctionDefinition(
            "tensor_from_cell(cell)",
            "Reads a stored cell, as a ragged column.",
            "tensor_from_cell(X'D40101010100000007') => int8[1] [7]",
            call ->
                call.tensorOf(
                    TensorSpec.of(TensorKind.RAGGED),
                    List.of(call.binary(0)),
                    cells -> Cells.encode(Cells.decode((byte[]) cells[0])))),
        new FunctionDefinition(
            "tensor_to_bytes(t)",
            "Returns the elements as little-endian, row-major bytes.",
            "hex(tensor_to_bytes(tensor(array(1S, 2S)))) => 01000200",
            call -> call.inspect(DataTypes.BinaryType, view -> Internals.tensor(view).toBytes())),
        new FunctionDefinition(
            "tensor_from_bytes(bytes, dtype[, shape])",
            "Reads little-endian, row-major bytes as a tensor. With no shape, or -1 in it, the column is ragged.",
            "tensor_from_bytes(X'01000200', 'int16') => int16[2] [1, 2]",
            call -> {
              DType dtype = DType.parse(call.text(1));
              int[] shape =
                  Objects.requireNonNullElse(call.integers(2), new int[] {TensorSpec.ANY});
              return call.tensorOf(
                  FunctionCall.specOf(shape).withDType(dtype),
                  List.of(call.binary(0)),
                  bytes ->
                      Cells.encode(
                          Internals.view(
                              Tensor.fromBytes(dtype, (byte[]) bytes[0]).reshape(shape))));
            }),
        new FunctionDefinition(
            "tensor_to_vector(t)",
            "Returns a flat, dense MLlib vector. An integer that float64 would round is an error.",
            "tensor_to_vector(tensor(array(1, 2))) => [1.0,2.0]",
            call ->
                Argument.call(
                    ConversionKernels.toVector(call.tensor(0).toString()),
                    List.of(call.tensor(0)))));
  }

  private static Argument tensor(FunctionCall call) {
    boolean dtypeSecond =
        call.size() == 2 && call.get(1).type().simpleString().startsWith("string");
    int[] shape = dtypeSecond ? null : call.integers(1);
    TensorSpec own = call.get(0).spec();
    TensorSpec spec =
        shape != null
            ? FunctionCall.specOf(shape)
            : TensorSpec.of(own != null ? own.kind() : TensorKind.FIXED);
    return convert(
        call,
        dtypeSecond || call.size() == 3
            ? spec.withDType(DType.parse(call.text(call.size() - 1)))
            : spec);
  }

  private static Argument convert(FunctionCall call, TensorSpec wanted) {
    Argument input = call.get(0).withoutDecimals();
    TensorSpec own = input.spec();
    DType element = Schemas.elementDType(input.type());
    if (own == null && element == null) {
      throw call.refusal(0, "a tensor, a number, a vector or arrays of numbers", "Cast it first.");
    }
    Optional<DType> dtype =
        wanted.dtype().or(() -> own == null ? Optional.ofNullable(element) : own.dtype());
    TensorSpec hint = dtype.map(wanted::withDType).orElse(wanted);
    if (wanted.shape().isEmpty() && own != null && own.kind() == wanted.kind()) {
      hint = shaped(hint, own.shape().orElse(null));
    }
    return call.tensorOf(
        hint,
        List.of(input),
        ConversionKernels.toTensor(input.toString(), input.type(), wanted, null)::apply);
  }

  private static TensorSpec shaped(TensorSpec spec, int @Nullable [] shape) {
    return shape == null ? spec : spec.withShape(shape);
  }
}
