package io.sparktensor.spark.internal.sql.functions;

import java.util.List;
import java.util.stream.Stream;

/** Every SQL function. */
public final class SqlFunctions {
  private static final List<FunctionDefinition> ALL =
      Stream.of(
              MakeFunctions.all(),
              InspectFunctions.all(),
              RearrangeFunctions.all(),
              ComputeFunctions.all(),
              ComputeFunctions.aggregates(),
              ImageFunctions.all())
          .flatMap(List::stream)
          .toList();

  private SqlFunctions() {}

  public static List<FunctionDefinition> all() {
    return ALL;
  }
}
