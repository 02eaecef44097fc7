package io.sparktensor;

import java.io.Serializable;

/** A function that Spark can send to executors, over batches, tensors or rows. */
@FunctionalInterface
public interface TensorFunction<I, O> extends Serializable {
  O apply(I input) throws Exception;
}
