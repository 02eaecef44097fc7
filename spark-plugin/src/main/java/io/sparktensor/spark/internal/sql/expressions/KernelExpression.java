package io.sparktensor.spark.internal.sql.expressions;

import io.sparktensor.spark.internal.compat.CaseClass;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.compat.Shim;
import java.io.Serial;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.StringJoiner;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.codegen.Block;
import org.apache.spark.sql.catalyst.expressions.codegen.CodeBlock;
import org.apache.spark.sql.catalyst.expressions.codegen.CodeGenerator;
import org.apache.spark.sql.catalyst.expressions.codegen.CodegenContext;
import org.apache.spark.sql.catalyst.expressions.codegen.ExprCode;
import org.apache.spark.sql.types.DataType;
import org.jspecify.annotations.Nullable;

/** Calls a {@link Kernel} from generated code, with null if any argument is. */
public final class KernelExpression extends Expression implements CaseClass, Serializable {
  @Serial private static final long serialVersionUID = 1;

  private final scala.collection.immutable.List<Expression> children;
  private final Kernel kernel;

  public KernelExpression(scala.collection.Seq<Expression> children, Kernel kernel) {
    this.children = children.toList();
    this.kernel = kernel;
  }

  public static Column call(Kernel kernel, Column argument) {
    return Shim.column(new KernelExpression(Scala.seq(List.of(Shim.expression(argument))), kernel));
  }

  Kernel kernel() {
    return kernel;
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
  public boolean foldable() {
    return Scala.list(children).stream().allMatch(Expression::foldable);
  }

  @Override
  public @Nullable Object eval(@Nullable InternalRow row) {
    List<Object> values = new ArrayList<>();
    for (Expression child : Scala.list(children)) {
      Object value = child.eval(row);
      if (value == null) {
        return null;
      }
      values.add(value);
    }
    return kernel.apply(values.toArray());
  }

  @Override
  public ExprCode doGenCode(CodegenContext context, ExprCode result) {
    Block inputs = block("");
    StringJoiner anyNull = new StringJoiner(" || ");
    StringJoiner values = new StringJoiner(", ");
    for (Expression child : Scala.list(children)) {
      ExprCode input = child.genCode(context);
      inputs = inputs.$plus(input.code());
      anyNull.add(input.isNull().toString());
      values.add(
          CodeGenerator.isPrimitiveType(child.dataType())
              ? "%s.valueOf(%s)".formatted(CodeGenerator.boxedType(child.dataType()), input.value())
              : input.value().toString());
    }
    String code =
        """

        boolean %1$s = %2$s;
        %3$s %4$s = %5$s;
        if (!%1$s) {
          Object %9$s = %7$s.apply(new Object[] {%8$s});
          %1$s = %9$s == null;
          if (!%1$s) {
            %4$s = (%6$s) %9$s;
          }
        }
        """
            .formatted(
                result.isNull(),
                anyNull,
                CodeGenerator.javaType(dataType()),
                result.value(),
                CodeGenerator.defaultValue(dataType(), false),
                CodeGenerator.boxedType(dataType()),
                context.addReferenceObj("kernel", kernel, Function.class.getName()),
                values,
                context.freshName("result"));
    return new ExprCode(inputs.$plus(block(code)), result.isNull(), result.value());
  }

  private static Block block(String code) {
    return new CodeBlock(Scala.seq(List.of(code)), Scala.seq(List.of()));
  }

  @Override
  public scala.collection.immutable.List<Expression> children() {
    return children;
  }

  @SuppressWarnings("MissingOverride") // This overrides in Scala 2.12, and the next one in 2.13.
  public Expression withNewChildrenInternal(scala.collection.IndexedSeq<Expression> others) {
    return new KernelExpression(others, kernel);
  }

  @SuppressWarnings("MissingOverride")
  public Expression withNewChildrenInternal(
      scala.collection.immutable.IndexedSeq<Expression> others) {
    return new KernelExpression(others, kernel);
  }

  @Override
  public List<Object> constructorArguments() {
    return List.of(children, kernel);
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof KernelExpression that
        && children.equals(that.children)
        && kernel.equals(that.kernel);
  }

  @Override
  public int hashCode() {
    return Objects.hash(children, kernel.name());
  }

  @Override
  public String sql() {
    return print(Expression::sql);
  }

  @Override
  public String toString() {
    return print(Expression::toString);
  }

  private String print(Function<Expression, String> child) {
    return Stream.concat(Scala.list(children).stream().map(child), kernel.options().stream())
        .collect(Collectors.joining(", ", prettyName() + "(", ")"));
  }
}
