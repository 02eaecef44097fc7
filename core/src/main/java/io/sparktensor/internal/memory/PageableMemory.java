package io.sparktensor.internal.memory;

import io.sparktensor.internal.Failures;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Field;

/**
 * Memory straight from {@code malloc}. Direct buffers and Arrow's own allocator both count against
 * {@code MaxDirectMemorySize}, which defaults to the heap's size and which Spark's shuffle needs.
 */
public final class PageableMemory implements HostMemory {
  public static final HostMemory INSTANCE = new RecentMemory(new PageableMemory());

  private static final MethodHandle ALLOCATE = unsafe("allocateMemory", long.class, long.class);
  private static final MethodHandle FREE = unsafe("freeMemory", void.class, long.class);

  private PageableMemory() {}

  @Override
  public long allocate(long bytes) {
    try {
      return (long) ALLOCATE.invokeExact(bytes);
    } catch (Throwable e) {
      throw Failures.rethrow(e);
    }
  }

  @Override
  public void free(long address) {
    try {
      FREE.invokeExact(address);
    } catch (Throwable e) {
      throw Failures.rethrow(e);
    }
  }

  /** Finds a method of sun.misc.Unsafe, which javac warns about at any direct use. */
  static MethodHandle unsafe(String name, Class<?> result, Class<?> parameter) {
    try {
      Class<?> type = Class.forName("sun.misc.Unsafe");
      Field instance = type.getDeclaredField("theUnsafe");
      instance.setAccessible(true);
      return MethodHandles.lookup()
          .findVirtual(type, name, MethodType.methodType(result, parameter))
          .bindTo(instance.get(null));
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("This JVM has no sun.misc.Unsafe." + name, e);
    }
  }
}
