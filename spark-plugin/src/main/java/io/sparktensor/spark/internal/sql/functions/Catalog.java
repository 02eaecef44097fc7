package io.sparktensor.spark.internal.sql.functions;

import java.util.List;
import java.util.stream.Stream;

/** Every SQL function. */
public final class Catalog {
  private static final List<Definition> ALL =
      Stream.of(
              MakeFunctions.all(),
              InspectFunctions.all(),
              RearrangeFunctions.all(),
              ComputeFunctions.all(),
              ComputeFunctions.aggregates(),
              ImageFunctions.all())
          .flatMap(List::stream)
          .toList();

  private Catalog() {}

  public static List<Definition> all() {
    return ALL;
  }
}
