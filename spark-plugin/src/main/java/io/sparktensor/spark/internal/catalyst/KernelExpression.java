package io.sparktensor.spark.internal.catalyst;

import io.sparktensor.spark.internal.Scala;
import java.io.Serial;
import java.io.Serializable;
import java.util.List;
import java.util.Objects;
import java.util.function.Function;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.codegen.CodeBlock;
import org.apache.spark.sql.catalyst.expressions.codegen.CodeGenerator;
import org.apache.spark.sql.catalyst.expressions.codegen.CodegenContext;
import org.apache.spark.sql.catalyst.expressions.codegen.ExprCode;
import org.apache.spark.sql.types.DataType;
import org.jspecify.annotations.Nullable;

/** Calls a {@link Kernel} from generated code, with null for null. */
public final class KernelExpression extends Expression implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  private final Expression child;
  private final Kernel kernel;

  /** Catalyst copies a node by reflection, with its product elements as arguments. */
  public KernelExpression(Expression child, Kernel kernel) {
    this.child = child;
    this.kernel = kernel;
  }

  public static Column call(Kernel kernel, Column argument) {
    return Shim.column(new KernelExpression(Shim.expression(argument), kernel));
  }

  @Override
  public String prettyName() {
    return kernel.name();
  }

  @Override
  public DataType dataType() {
    return kernel.resultType();
  }

  @Override
  public boolean nullable() {
    return true;
  }

  @Override
  public @Nullable Object eval(InternalRow row) {
    Object value = child.eval(row);
    return value == null ? null : kernel.apply(value);
  }

  @Override
  public ExprCode doGenCode(CodegenContext context, ExprCode result) {
    ExprCode input = child.genCode(context);
    String code =
        """
        boolean %1$s = %2$s;
        %3$s %4$s = %5$s;
        if (!%1$s) {
          %4$s = (%6$s) %7$s.apply(%8$s);
        }
        """
            .formatted(
                result.isNull(),
                input.isNull(),
                CodeGenerator.javaType(dataType()),
                result.value(),
                CodeGenerator.defaultValue(dataType(), false),
                CodeGenerator.boxedType(dataType()),
                context.addReferenceObj("kernel", kernel, Function.class.getName()),
                input.value());
    return new ExprCode(
        input.code().$plus(new CodeBlock(Scala.seq(List.of(code)), Scala.seq(List.of()))),
        result.isNull(),
        result.value());
  }

  @Override
  public scala.collection.immutable.List<Expression> children() {
    return Scala.seq(List.of(child));
  }

  @SuppressWarnings("MissingOverride") // This overrides in Scala 2.12, and the next one in 2.13.
  public Expression withNewChildrenInternal(scala.collection.IndexedSeq<Expression> children) {
    return new KernelExpression(children.head(), kernel);
  }

  @SuppressWarnings("MissingOverride")
  public Expression withNewChildrenInternal(
      scala.collection.immutable.IndexedSeq<Expression> children) {
    return new KernelExpression(children.head(), kernel);
  }

  @Override
  public int productArity() {
    return 2;
  }

  @Override
  public Object productElement(int index) {
    return List.of(child, kernel).get(index);
  }

  @Override
  public boolean canEqual(Object other) {
    return other instanceof KernelExpression;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof KernelExpression that
        && child.equals(that.child)
        && kernel.equals(that.kernel);
  }

  @Override
  public int hashCode() {
    return Objects.hash(child, kernel.name());
  }

  @Override
  public String toString() {
    return prettyName() + "(" + child + ")";
  }
}
