package io.sparktensor;

import java.io.Serializable;

/** A function that Spark can send to executors, over batches, tensors or rows. */
@FunctionalInterface
public interface TensorFunction<I, O> extends Serializable {
  /** Returns the result for one input. An exception fails the task. */
  O apply(I input) throws Exception;
}
