package io.sparktensor.internal.load;

import io.sparktensor.DType;
import io.sparktensor.internal.memory.HostMemory;

/** What the consumer of batches needs of them. */
public interface BatchTarget {
  /** Returns the memory to gather batches into. */
  HostMemory staging();

  /** Returns whether batches are copied to another device. If not, they go on being read here. */
  default boolean copies() {
    return false;
  }

  /** Returns the dtype in which it takes a tensor, or refuses it by name. */
  DType accept(String name, DType dtype);
}
