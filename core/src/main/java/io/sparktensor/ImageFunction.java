package io.sparktensor;

import java.io.Serializable;
import java.util.random.RandomGenerator;

/** A step of your own among {@link ImageSteps}. */
@FunctionalInterface
public interface ImageFunction extends Serializable {
  /**
   * Returns the changed image, as uint8 with the same channels. It is called on several threads at
   * once.
   *
   * @param image uint8 of {@code [height, width, channels]}
   * @param random depends only on the loader's seed, the epoch, which row this is, and how many
   *     functions come before this one
   */
  Tensor apply(Tensor image, RandomGenerator random) throws Exception;
}
