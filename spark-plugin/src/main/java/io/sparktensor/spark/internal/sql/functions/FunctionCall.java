package io.sparktensor.spark.internal.sql.functions;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.HeapGuard;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.sql.expressions.Argument;
import io.sparktensor.spark.internal.sql.expressions.Kernel;
import io.sparktensor.udt.internal.TensorFields;
import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.jspecify.annotations.Nullable;

/** One call of a function while it is planned: reads its arguments, and builds its result. */
record FunctionCall(FunctionDefinition definition, List<Argument> arguments) {
  /** Shape hints come from a trial run on zeros, unless the inputs are larger than this. */
  private static final int TRIAL_BYTES = 64 << 20;

  interface Op<R> extends Serializable {
    R apply(List<TensorView> operands);
  }

  interface UnaryOp<R extends @Nullable Object> extends Serializable {
    R apply(TensorView tensor);
  }

  int size() {
    return arguments.size();
  }

  Argument get(int index) {
    return arguments.get(index);
  }

  /** Returns an argument that must be a tensor or NULL. */
  Argument tensor(int index) {
    if (get(index).spec() == null) {
      throw refusal(index, "a tensor", "Make one with tensor(…).");
    }
    return get(index);
  }

  /** Returns an argument that must be binary or NULL. */
  Argument binary(int index) {
    if (!List.of(DataTypes.BinaryType, DataTypes.NullType).contains(get(index).type())) {
      throw refusal(index, "binary", "Cast it first.");
    }
    return get(index);
  }

  TensorSpec spec(int index) {
    return requireNonNull(tensor(index).spec());
  }

  /** Returns the hinted dtype, for a function whose Spark type depends on it. */
  DType knownDType(int index) {
    return spec(index)
        .dtype()
        .orElseThrow(
            () ->
                new TensorException(
                    "The result's type depends on the dtype, and this tensor has lost its hint. Name it, as in tensor_cast(t, 'float32')."));
  }

  @Nullable Integer integer(int index) {
    return index < size() ? integer(index, constant(index)) : null;
  }

  int integer(int index, int otherwise) {
    return Objects.requireNonNullElse(integer(index), otherwise);
  }

  private Integer integer(int index, @Nullable Object value) {
    if (!(value instanceof Number number)
        || value instanceof Double
        || value instanceof Float
        || number.doubleValue() != number.intValue()) {
      throw refusal(index, "made of whole numbers", "Write literals such as 2 or array(2, 3).");
    }
    return number.intValue();
  }

  int @Nullable [] integers(int index) {
    if (index >= size()) {
      return null;
    }
    if (!(constant(index) instanceof scala.collection.Seq<?> values)) {
      throw refusal(index, "an array", "Write one such as array(2, 3).");
    }
    return Scala.list(values).stream().mapToInt(value -> integer(index, value)).toArray();
  }

  Number number(int index, Number otherwise) {
    return index < size() ? constant(index, Number.class, "a number") : otherwise;
  }

  boolean flag(int index, boolean otherwise) {
    return index < size() ? constant(index, Boolean.class, "true or false") : otherwise;
  }

  <E extends Enum<E>> E choice(int index, E otherwise) {
    return index < size()
        ? Checks.choice("Argument " + (index + 1), text(index), otherwise.getDeclaringClass())
        : otherwise;
  }

  String text(int index) {
    return constant(index, String.class, "a string");
  }

  private <T> T constant(int index, Class<T> type, String what) {
    Object value = constant(index);
    if (!type.isInstance(value)) {
      throw refusal(index, what, "Write it as a literal.");
    }
    return type.cast(value);
  }

  private Object constant(int index) {
    return get(index)
        .constant()
        .orElseThrow(() -> refusal(index, "a constant that is not null", "Write it as a literal."));
  }

  TensorException refusal(int index, String expected, String remedy) {
    return new TensorException(
        "Argument %d is %s, and must be %s. %s The call is %s."
            .formatted(
                index + 1, get(index).type().simpleString(), expected, remedy, definition.usage()));
  }

  /** Returns a tensor made from the first argument alone, of its kind. */
  Argument map(UnaryOperator<DType> dtype, UnaryOp<TensorView> op) {
    return combine(
        List.of(tensor(0)),
        dtypes -> dtype.apply(dtypes.get(0)),
        operands -> op.apply(operands.get(0)));
  }

  /** Applies {@code op} to the first argument, and hints that the result is {@code spec}. */
  Argument mapTo(TensorSpec spec, UnaryOp<TensorView> op) {
    return tensorOf(
        spec, List.of(tensor(0)), cells -> Cells.encode(op.apply(Cells.decode((byte[]) cells[0]))));
  }

  /** Applies an {@code op} that keeps the dtype. {@code shape} may hold ANY, or be unknown. */
  Argument mapToShape(int @Nullable [] shape, TensorKind kindIfUnknown, UnaryOp<TensorView> op) {
    TensorSpec spec = shape == null ? TensorSpec.of(kindIfUnknown) : specOf(shape);
    return mapTo(spec(0).dtype().map(spec::withDType).orElse(spec), op);
  }

  /** Returns a spec with this shape, which is ragged if any length is ANY. */
  static TensorSpec specOf(int[] shape) {
    boolean varies = Arrays.stream(shape).anyMatch(length -> length == TensorSpec.ANY);
    return TensorSpec.of(varies ? TensorKind.RAGGED : TensorKind.FIXED).withShape(shape);
  }

  /** Returns a tensor that is ragged if any operand is, with as much of a hint as theirs allow. */
  Argument combine(List<Argument> operands, Function<List<DType>, DType> dtype, Op<TensorView> op) {
    List<TensorSpec> specs =
        operands.stream().map(operand -> requireNonNull(operand.spec())).toList();
    boolean fixed = specs.stream().allMatch(each -> each.kind() == TensorKind.FIXED);
    List<DType> dtypes = specs.stream().flatMap(each -> each.dtype().stream()).toList();
    TensorSpec spec = TensorSpec.of(fixed ? TensorKind.FIXED : TensorKind.RAGGED);
    if (dtypes.size() == specs.size()) {
      spec = spec.withDType(dtype.apply(dtypes));
      if (fixed && specs.stream().allMatch(FunctionCall::allowsTrial)) {
        spec = spec.withShape(op.apply(specs.stream().map(FunctionCall::zeros).toList()).shape());
      }
    }
    return tensorOf(spec, operands, cells -> Cells.encode(op.apply(decode(cells))));
  }

  private static List<TensorView> decode(Object[] cells) {
    return Arrays.stream(cells).map(cell -> Cells.decode((byte[]) cell)).toList();
  }

  private static TensorView zeros(TensorSpec spec) {
    return TensorView.allocate(spec.dtype().orElseThrow(), spec.shape().orElseThrow());
  }

  private static boolean allowsTrial(TensorSpec spec) {
    return spec.shape()
        .filter(
            shape ->
                Shapes.size(DType.BOOL, shape) <= TRIAL_BYTES / spec.dtype().orElseThrow().bytes())
        .isPresent();
  }

  /** Returns a plain value made from the first argument alone, in Catalyst's form. */
  Argument inspect(DataType type, UnaryOp<@Nullable Object> op) {
    return valueOf(type, List.of(tensor(0)), cells -> op.apply(Cells.decode((byte[]) cells[0])));
  }

  /** Returns one element as a plain value, whose type follows from the first argument's hint. */
  Argument element(UnaryOperator<DType> dtype, UnaryOp<TensorView> op) {
    DType hinted = knownDType(0);
    return inspect(
        Schemas.sparkType(dtype.apply(hinted)),
        view -> Lists.write(op.apply(requireDType(view, hinted))));
  }

  static TensorView requireDType(TensorView view, DType hinted) {
    if (view.dtype() != hinted) {
      throw new TensorException(
          "A row is %s, but its column is declared %s. Give it one dtype with tensor_cast."
              .formatted(view, hinted));
    }
    return view;
  }

  Argument tensorOf(TensorSpec spec, List<Argument> inputs, Kernel.Body body) {
    return valueOf(TensorFields.type(spec.kind()), inputs, body).withSpec(spec);
  }

  Argument valueOf(DataType type, List<Argument> inputs, Kernel.Body body) {
    List<String> options =
        arguments.stream()
            .filter(argument -> inputs.stream().noneMatch(input -> input.comesFrom(argument)))
            .map(Argument::toString)
            .toList();
    Kernel.Body guarded =
        values -> {
          Object result = body.apply(values);
          return result == null ? null : HeapGuard.carried(result);
        };
    return Argument.call(
        new Kernel(definition.name(), options, options, toString(), type, guarded), inputs);
  }

  @Override
  public String toString() {
    return arguments.stream()
        .map(Checks::quoted)
        .collect(Collectors.joining(", ", definition.name() + "(", ")"));
  }
}
