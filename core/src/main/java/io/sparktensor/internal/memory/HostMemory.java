package io.sparktensor.internal.memory;

/** A source of native memory. */
public interface HostMemory {
  /** Returns the address of {@code bytes} bytes with arbitrary contents. */
  long allocate(long bytes);

  void free(long address);
}
