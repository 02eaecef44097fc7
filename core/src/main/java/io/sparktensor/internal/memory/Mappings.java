package io.sparktensor.internal.memory;

import io.sparktensor.internal.Failures;
import java.lang.invoke.MethodHandle;
import java.nio.ByteBuffer;

/** Unmaps files at once. Otherwise a deleted file keeps its disk until a garbage collection. */
public final class Mappings {
  private static final MethodHandle UNMAP =
      PageableMemory.unsafe("invokeCleaner", void.class, ByteBuffer.class);

  private Mappings() {}

  /** Any later read of the buffer or of a view of it crashes the JVM. */
  public static void unmap(ByteBuffer mapped) {
    try {
      UNMAP.invokeExact(mapped);
    } catch (Throwable e) {
      throw Failures.rethrow(e);
    }
  }
}
