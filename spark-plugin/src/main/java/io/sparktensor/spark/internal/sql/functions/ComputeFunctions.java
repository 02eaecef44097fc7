package io.sparktensor.spark.internal.sql.functions;

import io.sparktensor.DType;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.tensor.Arithmetic;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.ElementStatistic.Statistic;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.MinMax;
import io.sparktensor.internal.tensor.Sums;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.sql.expressions.Argument;
import java.io.Serializable;
import java.math.BigDecimal;
import java.util.List;
import java.util.Locale;
import java.util.function.UnaryOperator;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.jspecify.annotations.Nullable;

/** Functions that compute, within a row and across rows. */
final class ComputeFunctions {
  private static final String VECTOR = "tensor(array(3, 4))";
  private static final String MATRIX = "tensor(array(array(1, 4), array(3, 2)))";
  private static final String PLAIN = " With no axis, it covers all elements and returns a plain ";

  private interface Reduction extends Serializable {
    TensorView apply(TensorView view, @Nullable Integer axis);
  }

  private interface Averaging extends Serializable {
    TensorView apply(TensorView view, @Nullable Integer axis, DType result);
  }

  private ComputeFunctions() {}

  static List<FunctionDefinition> all() {
    return List.of(
        arithmetic(Arithmetic.ADD, "Adds", "int32[2] [5, 6]"),
        arithmetic(Arithmetic.SUBTRACT, "Subtracts", "int32[2] [1, 2]"),
        arithmetic(Arithmetic.MULTIPLY, "Multiplies", "int32[2] [6, 8]"),
        arithmetic(Arithmetic.DIVIDE, "Divides", "float64[2] [1.5, 2.0]"),
        new FunctionDefinition(
            "tensor_clip(t, lowest, highest)",
            "Limits the elements to the range from lowest to highest.",
            "tensor_clip(" + MATRIX + ", 2, 3) => int32[2,2] [[2, 3], [3, 2]]",
            ComputeFunctions::clip),
        new FunctionDefinition(
            "tensor_sum(t[, axis])",
            "Sums along an axis." + PLAIN + "value.",
            "tensor_sum(" + MATRIX + ", 0) => int64[2] [4, 6]",
            call -> exact(call, Sums::sumDType, Sums::sum)),
        new FunctionDefinition(
            "tensor_mean(t[, axis])",
            "Averages along an axis." + PLAIN + "double, or null for an empty tensor.",
            "tensor_mean(" + MATRIX + ") => 2.5",
            ComputeFunctions::mean),
        new FunctionDefinition(
            "tensor_min(t[, axis])",
            "Returns the minimum along an axis." + PLAIN + "value.",
            "tensor_min(" + MATRIX + ", 1) => int32[2] [1, 2]",
            call -> exact(call, UnaryOperator.identity(), MinMax.MIN::of)),
        new FunctionDefinition(
            "tensor_max(t[, axis])",
            "Returns the maximum along an axis." + PLAIN + "value.",
            "tensor_max(" + MATRIX + ") => 4",
            call -> exact(call, UnaryOperator.identity(), MinMax.MAX::of)),
        new FunctionDefinition(
            "tensor_argmin(t[, axis])",
            "Returns the position of the first minimum along an axis." + PLAIN + "bigint.",
            "tensor_argmin(" + MATRIX + ", 0) => int64[2] [0, 1]",
            call -> position(call, MinMax.MIN)),
        new FunctionDefinition(
            "tensor_argmax(t[, axis])",
            "Returns the position of the first maximum along an axis." + PLAIN + "bigint.",
            "tensor_argmax(" + MATRIX + ") => 1",
            call -> position(call, MinMax.MAX)),
        new FunctionDefinition(
            "tensor_norm(t[, axis])",
            "Returns the Euclidean norm along an axis." + PLAIN + "double.",
            "tensor_norm(" + VECTOR + ") => 5.0",
            call -> floating(call, Sums::norm)),
        new FunctionDefinition(
            "tensor_matmul(left, right)",
            "Multiplies matrices, stacks of them, or vectors.",
            "tensor_matmul(" + MATRIX + ", " + VECTOR + ") => int32[2] [19, 17]",
            call ->
                call.combine(
                    List.of(call.tensor(0), call.tensor(1)),
                    Arithmetic::promote,
                    views -> Blas.multiply(views.get(0), views.get(1)))),
        new FunctionDefinition(
            "tensor_softmax(t[, axis])",
            "Computes the softmax along an axis, by default the last.",
            "tensor_softmax(tensor(array(7, 7))) => float64[2] [0.5, 0.5]",
            call -> {
              int axis = call.integer(1, -1);
              return call.map(Sums::floatDType, view -> Sums.softmax(view, axis))
                  .keepingShapeOf(call.spec(0));
            }),
        new FunctionDefinition(
            "tensor_top_k(t, k[, axis])",
            "Returns the k greatest elements along an axis, in descending order. The default axis is the last.",
            "tensor_top_k(tensor(array(5, 9, 7)), 2) => int32[2] [9, 7]",
            call -> top(call, false)),
        new FunctionDefinition(
            "tensor_top_k_indices(t, k[, axis])",
            "Returns the positions of the elements that tensor_top_k returns.",
            "tensor_top_k_indices(tensor(array(5, 9, 7)), 2) => int64[2] [1, 2]",
            call -> top(call, true)),
        new FunctionDefinition(
            "tensor_cosine_similarity(left, right)",
            "Returns the cosine of two tensors of one shape as a plain double. It is null if either is all zeros, or has an element that is not finite.",
            "tensor_cosine_similarity(" + VECTOR + ", tensor(array(4, 3))) => 0.96",
            call ->
                call.valueOf(
                    DataTypes.DoubleType,
                    List.of(call.tensor(0), call.tensor(1)),
                    ComputeFunctions::cosine)),
        aggregate(
            Statistic.SUM,
            "Sums each element over the rows of a group, as float64.",
            "float64[2] [4.0, 8.0]"),
        aggregate(
            Statistic.MEAN,
            "Averages each element over the rows of a group, as float64.",
            "float64[2] [2.0, 4.0]"),
        aggregate(
            Statistic.VARIANCE,
            "Returns each element's population variance over the rows of a group, as float64.",
            "float64[2] [1.0, 4.0]"),
        aggregate(
            Statistic.MIN,
            "Returns each element's minimum over the rows of a group, in the rows' dtype.",
            "int32[2] [1, 2]"),
        aggregate(
            Statistic.MAX,
            "Returns each element's maximum over the rows of a group, in the rows' dtype.",
            "int32[2] [3, 6]"));
  }

  private static FunctionDefinition aggregate(Statistic statistic, String summary, String result) {
    String name = "tensor_agg_" + statistic.name().toLowerCase(Locale.ROOT);
    return new FunctionDefinition(
        name + "(t)",
        summary,
        name + "(tensor(a)) FROM VALUES (array(1, 2)), (array(3, 6)) AS t(a) => " + result,
        call ->
            call.tensor(0)
                .aggregated(
                    statistic,
                    statistic.keepsDType() ? call.spec(0) : call.spec(0).withDType(DType.FLOAT64)));
  }

  private static FunctionDefinition arithmetic(Arithmetic op, String verb, String result) {
    String name = "tensor_" + op.name().toLowerCase(Locale.ROOT);
    return new FunctionDefinition(
        name + "(left, right)",
        verb
            + " elementwise, with broadcasting. Either side may be a number."
            + (op == Arithmetic.DIVIDE ? " Integers give float64." : ""),
        name + "(" + VECTOR + ", 2) => " + result,
        call ->
            call.get(0).spec() != null && call.get(1).spec() != null
                ? call.combine(
                    List.of(call.get(0), call.get(1)),
                    op::resultDType,
                    views -> op.apply(views.get(0), views.get(1)))
                : withNumber(call, op));
  }

  /** Plans arithmetic between a tensor and a plain number, which may be on either side. */
  private static Argument withNumber(FunctionCall call, Arithmetic op) {
    int at = call.get(0).spec() != null ? 0 : 1;
    TensorSpec spec = call.spec(at);
    DataType number = call.get(1 - at).type();
    DType numberDType =
        number instanceof DecimalType decimal
            ? (decimal.scale() > 0 ? DType.FLOAT64 : DType.INT64)
            : Schemas.elementDType(number);
    if (numberDType == null || numberDType == DType.BOOL || Lists.depth(number) > 0) {
      throw call.refusal(1 - at, "a tensor or a number", "Make one with tensor(…).");
    }
    boolean fraction = numberDType.isFloating();
    TensorSpec hint =
        spec.dtype()
            .map(dtype -> op.resultDType(List.of(dtype, op.dtypeOfNumber(dtype, fraction))))
            .map(spec::withDType)
            .orElse(spec);
    return call.tensorOf(
        hint,
        List.of(call.get(0), call.get(1)),
        values -> {
          TensorView tensor = Cells.decode((byte[]) values[at]);
          Number value =
              values[1 - at] instanceof Decimal decimal
                  ? decimal.toJavaBigDecimal()
                  : (Number) values[1 - at];
          TensorView scalar = Cast.scalar(value, op.dtypeOfNumber(tensor.dtype(), fraction));
          return Cells.encode(at == 0 ? op.apply(tensor, scalar) : op.apply(scalar, tensor));
        });
  }

  /** Spark sorts NaN above every number, so an undefined cosine would rank as the nearest. */
  private static @Nullable Double cosine(Object[] cells) {
    double cosine =
        Sums.cosineSimilarity(Cells.decode((byte[]) cells[0]), Cells.decode((byte[]) cells[1]));
    return Double.isNaN(cosine) ? null : cosine;
  }

  /** The mean of no elements is null, as SQL's average of no rows is. */
  private static Argument mean(FunctionCall call) {
    if (call.integer(1) != null) {
      return floating(call, Sums::mean);
    }
    return call.valueOf(
        DataTypes.DoubleType,
        List.of(call.tensor(0)),
        cells -> {
          TensorView view = Cells.decode((byte[]) cells[0]);
          return view.size() == 0 ? null : Elements.asDouble(Sums.mean(view, null, DType.FLOAT64));
        });
  }

  private static Argument clip(FunctionCall call) {
    Number lowest = call.number(1, 0);
    Number highest = call.number(2, 0);
    boolean fraction = isFraction(lowest) || isFraction(highest);
    return call.map(
            dtype -> Arithmetic.ADD.dtypeOfNumber(dtype, fraction),
            view -> {
              DType dtype = Arithmetic.ADD.dtypeOfNumber(view.dtype(), fraction);
              return MinMax.MIN.between(
                  MinMax.MAX.between(view, Cast.bound(lowest, dtype, true)),
                  Cast.bound(highest, dtype, false));
            })
        .keepingShapeOf(call.spec(0));
  }

  private static boolean isFraction(Number bound) {
    return bound instanceof Double || bound instanceof Float || bound instanceof BigDecimal;
  }

  private static Argument exact(
      FunctionCall call, UnaryOperator<DType> dtype, Reduction reduction) {
    Integer axis = call.integer(1);
    return axis == null
        ? call.element(dtype, view -> reduction.apply(view, null))
        : call.map(dtype, view -> reduction.apply(view, axis));
  }

  private static Argument floating(FunctionCall call, Averaging reduction) {
    Integer axis = call.integer(1);
    return axis == null
        ? call.inspect(
            DataTypes.DoubleType,
            view -> Elements.asDouble(reduction.apply(view, null, DType.FLOAT64)))
        : call.map(
            Sums::floatDType, view -> reduction.apply(view, axis, Sums.floatDType(view.dtype())));
  }

  private static Argument position(FunctionCall call, MinMax extreme) {
    Integer axis = call.integer(1);
    return axis == null
        ? call.inspect(DataTypes.LongType, view -> Elements.asLong(extreme.indexOf(view, null)))
        : call.map(dtype -> DType.INT64, view -> extreme.indexOf(view, axis));
  }

  private static Argument top(FunctionCall call, boolean positions) {
    int k = call.integer(1, 0);
    int axis = call.integer(2, -1);
    return call.map(
        dtype -> positions ? DType.INT64 : dtype, view -> MinMax.MAX.top(view, k, axis, positions));
  }
}
