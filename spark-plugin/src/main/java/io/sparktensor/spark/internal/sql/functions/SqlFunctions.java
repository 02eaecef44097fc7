package io.sparktensor.spark.internal.sql.functions;

import io.sparktensor.spark.internal.compat.RightJar;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.sql.expressions.Argument;
import io.sparktensor.spark.internal.sql.expressions.KernelExpression;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.FunctionIdentifier;
import org.apache.spark.sql.catalyst.analysis.FunctionRegistry;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.ExpressionInfo;
import scala.Function1;
import scala.Tuple3;

/** Lists every SQL function, and adds them to Spark's function registry. */
public final class SqlFunctions {
  private static final List<FunctionDefinition> ALL =
      Stream.of(
              MakeFunctions.all(),
              InspectFunctions.all(),
              RearrangeFunctions.all(),
              ComputeFunctions.all(),
              ImageFunctions.all())
          .flatMap(List::stream)
          .toList();

  private SqlFunctions() {}

  public static void inject(SparkSessionExtensions extensions) {
    ALL.forEach(function -> inject(extensions, function));
    // Built here, so that a runtime with other internals fails now, where the caller expects it.
    MixedKindsCheck check = new MixedKindsCheck();
    extensions.injectPostHocResolutionRule(spark -> check);
    extensions.injectResolutionRule(TypeFormsRule::new);
  }

  /** Adds the functions that a running session does not have yet. */
  public static void register(SparkSession spark) {
    FunctionRegistry registry = spark.sessionState().functionRegistry();
    Set<String> known =
        Scala.list(registry.listFunction()).stream()
            .map(FunctionIdentifier::funcName)
            .collect(Collectors.toSet());
    // By way of an extension, which qualifies the names as each Spark release wants them.
    SparkSessionExtensions missing = new SparkSessionExtensions();
    ALL.stream()
        .filter(function -> !known.contains(function.name()))
        .forEach(function -> inject(missing, function));
    missing.registerFunctions(registry);
  }

  @SuppressWarnings({"unchecked", "rawtypes"})
  private static void inject(SparkSessionExtensions extensions, FunctionDefinition function) {
    // The other Scala passes another kind of Seq, so no cast may come before the jar is checked.
    Function1<Object, Expression> builder =
        given -> {
          RightJar.require();
          return build(function, (scala.collection.Seq<Expression>) given);
        };
    extensions.injectFunction(
        new Tuple3(new FunctionIdentifier(function.name()), info(function), builder));
  }

  private static Expression build(
      FunctionDefinition function, scala.collection.Seq<Expression> given) {
    return function.plan(Scala.list(given).stream().map(Argument::of).toList()).toExpression();
  }

  private static ExpressionInfo info(FunctionDefinition function) {
    String examples =
        "\n    Examples:\n      > SELECT %s;\n       %s\n  "
            .formatted((Object[]) function.example().split(" => ", 2));
    return new ExpressionInfo(
        KernelExpression.class.getName(),
        null,
        function.name(),
        function.usage() + " - " + function.summary(),
        "",
        examples,
        "",
        "",
        "",
        "",
        "");
  }
}
