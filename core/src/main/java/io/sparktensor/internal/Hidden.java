package io.sparktensor.internal;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/** Reaches what a public class keeps to its own package. */
public final class Hidden {
  private Hidden() {}

  public interface Invocation<T> {
    T invoke() throws Throwable;
  }

  public static MethodHandle constructor(Class<?> face, Class<?> inside) {
    return call(() -> in(face).findConstructor(face, MethodType.methodType(void.class, inside)));
  }

  /** Is for a method that returns its own class. */
  public static MethodHandle method(Class<?> face, String name, Class<?> argument) {
    return call(() -> in(face).findVirtual(face, name, MethodType.methodType(face, argument)));
  }

  public static MethodHandle field(Class<?> face, String name, Class<?> inside) {
    return call(() -> in(face).findGetter(face, name, inside));
  }

  public static <T> T call(Invocation<T> invocation) {
    try {
      return invocation.invoke();
    } catch (Throwable e) {
      throw Failures.rethrow(e);
    }
  }

  private static MethodHandles.Lookup in(Class<?> face) throws IllegalAccessException {
    return MethodHandles.privateLookupIn(face, MethodHandles.lookup());
  }
}
