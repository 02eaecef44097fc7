package io.sparktensor.internal;

import io.sparktensor.TensorException;
import java.util.Objects;

/** Makes an object of a class that a saved model names. */
public final class UserClasses {
  private UserClasses() {}

  /** Instantiates a class by name. None of its code runs unless it has the expected type. */
  public static <T> T create(String name, Class<T> type) {
    try {
      return Class.forName(name, false, Thread.currentThread().getContextClassLoader())
          .asSubclass(type)
          .getConstructor()
          .newInstance();
    } catch (ClassNotFoundException e) {
      throw new TensorException(
          "The class "
              + name
              + " is not on the class path. Give its jar to spark-submit, or to the server, with --jars.",
          e);
    } catch (ReflectiveOperationException | ClassCastException e) {
      throw new TensorException(
          "Cannot make a %s: %s. It must be a public %s with a public constructor of no arguments."
              .formatted(name, Objects.requireNonNullElse(e.getCause(), e), type.getSimpleName()),
          e);
    }
  }
}
