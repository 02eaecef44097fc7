package io.sparktensor.internal.load;

import io.sparktensor.DType;
import io.sparktensor.internal.memory.HostMemory;

/** The device that batches are made for. */
public interface BatchTarget {
  /** Returns the memory to gather batches into. */
  HostMemory staging();

  /** Returns whether batches are copied to the device. If not, they are read in staging memory. */
  default boolean copies() {
    return false;
  }

  /** Returns the dtype in which the device takes a tensor, or throws an error that names it. */
  DType accept(String name, DType dtype);
}
