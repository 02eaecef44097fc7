package io.sparktensor.spark.internal.compat;

import java.util.List;
import scala.Product;

/**
 * Gives a Catalyst node that is written in Java the methods of a Scala case class. Catalyst copies
 * a node by calling its constructor, through reflection, with {@link #constructorArguments}.
 */
public interface CaseClass extends Product {
  List<Object> constructorArguments();

  @Override
  default int productArity() {
    return constructorArguments().size();
  }

  @Override
  default Object productElement(int index) {
    return constructorArguments().get(index);
  }

  @Override
  default boolean canEqual(Object other) {
    return getClass().isInstance(other);
  }
}
