package io.sparktensor.spark.internal.sql.expressions;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.CellTypes;
import io.sparktensor.internal.tensor.ElementStatistic.Statistic;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.compat.Values;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.udt.internal.TensorFields;
import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.catalyst.expressions.Cast;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.GetStructField;
import org.apache.spark.sql.catalyst.expressions.Inline;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import scala.Option;

/**
 * A resolved expression with its tensor hint. SQL functions take and return these while a query is
 * planned.
 *
 * <p>Spark lets a column inherit metadata from two kinds of expression, a column and a struct's
 * field. So a function hands its tensor to Spark as the field of a struct of one, which needs no
 * analyzer rule, and so works in a session that was running before the jar came.
 *
 * @param origin the expression that the query gave, from which this one may be derived
 * @param spec the kind and hint of a tensor or a NULL, and null for anything else
 */
public record Argument(Expression expression, Expression origin, @Nullable TensorSpec spec) {

  public static Argument of(Expression given) {
    if (given instanceof AggregateExpression call
        && call.aggregateFunction() instanceof TensorAggregate aggregate) {
      return new Argument(given, given, aggregate.spec());
    }
    if (given.dataType().equals(DataTypes.NullType)) {
      return new Argument(given, given, TensorSpec.of(TensorKind.FIXED));
    }
    Metadata metadata =
        given instanceof NamedExpression named ? named.metadata() : Metadata.empty();
    Expression bare = given;
    if (given instanceof GetStructField field) {
      metadata = field.childSchema().fields()[field.ordinal()].metadata();
      if (field.child() instanceof KernelExpression call
          && call.kernel().body() instanceof InStruct wrapped) {
        bare = new KernelExpression(call.children(), wrapped.kernel());
      }
    }
    if (given.dataType().equals(DataTypes.BinaryType) && metadata.contains(CellTypes.HINT)) {
      return new Argument(bare, given, CellTypes.ofBinary(metadata.getString(CellTypes.HINT)));
    }
    return new Argument(
        bare,
        given,
        TensorFields.spec(new StructField(Schemas.VALUE, given.dataType(), true, metadata)));
  }

  public static Argument call(Kernel kernel, List<Argument> inputs) {
    Expression call =
        new KernelExpression(
            Scala.seq(inputs.stream().map(input -> input.expression).toList()), kernel);
    return new Argument(call, call, null);
  }

  public static Argument text(String value) {
    Expression literal = Literal.create(value, DataTypes.StringType);
    return new Argument(literal, literal, null);
  }

  public DataType type() {
    return expression.dataType();
  }

  public Argument withSpec(TensorSpec hint) {
    return new Argument(expression, origin, hint);
  }

  /** Hints the input's shape, fixed or ragged, for a function that keeps it. */
  public Argument keepingShapeOf(TensorSpec input) {
    return input.shape().map(shape -> withSpec(requireNonNull(spec).withShape(shape))).orElse(this);
  }

  public boolean comesFrom(Argument given) {
    return origin == given.origin;
  }

  /**
   * Returns the value of a constant as a {@code Row} would hold it; nothing for a column or NULL.
   */
  public Optional<Object> constant() {
    return expression.foldable()
        ? Optional.ofNullable(Values.toExternal(type()).apply(expression.eval(null)))
        : Optional.empty();
  }

  /** SQL reads 0.5 as a decimal, which here means float64. */
  public Argument withoutDecimals() {
    DataType doubles = Schemas.withoutDecimals(type());
    return doubles.equals(type())
        ? this
        : new Argument(new Cast(expression, doubles, Option.apply("UTC")), origin, null);
  }

  /** Turns an array of structs into rows. */
  public Argument inlined() {
    return new Argument(new Inline(expression), origin, null);
  }

  public Argument aggregated(Statistic statistic, TensorSpec result) {
    return new Argument(new TensorAggregate(expression, statistic, result, 0, 0), origin, null);
  }

  public Expression toExpression() {
    if (spec == null || !(expression instanceof KernelExpression call)) {
      return expression;
    }
    Kernel bare = call.kernel();
    DataType struct = new StructType().add(TensorFields.field(Schemas.VALUE, spec));
    Kernel wrapped =
        new Kernel(
            bare.name(),
            bare.options(),
            bare.constants(),
            bare.errorContext(),
            struct,
            new InStruct(bare));
    return new GetStructField(
        new KernelExpression(call.children(), wrapped), 0, Option.apply(Schemas.VALUE));
  }

  @Override
  public String toString() {
    return expression instanceof NamedExpression named ? named.name() : expression.sql();
  }

  private record InStruct(Kernel kernel) implements Kernel.Body {
    @Override
    public Object apply(Object[] arguments) {
      return new GenericInternalRow(new Object[] {kernel.body().apply(arguments)});
    }
  }
}
