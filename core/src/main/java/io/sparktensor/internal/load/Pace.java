package io.sparktensor.internal.load;

import io.sparktensor.internal.batch.Workspace;
import java.io.Serializable;

/**
 * How far a loader works ahead.
 *
 * @param prefetch the batches that each stage may have ready or under way
 */
public record Pace(int prefetch, int threads) implements Serializable {
  /** For {@code threads}: as many as suit the machine that runs the loader. */
  public static final int AUTO = 0;

  public static final Pace DEFAULT = new Pace(2, AUTO);

  public int threadCount() {
    return threads == AUTO ? Workspace.defaultThreads() : threads;
  }
}
