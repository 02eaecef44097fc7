package io.sparktensor;

import io.sparktensor.internal.Checks;
import io.sparktensor.internal.tensor.Shapes;
import java.util.Arrays;
import java.util.List;

/**
 * Marks tensors as the pieces of one, along its first axis. A collate function returns this to have
 * them copied straight into one destination; a plain list stays a list of tensors.
 */
public record TensorChunks(List<Tensor> chunks) {
  /** Takes one or more tensors that differ only in the length of their first axis. */
  public TensorChunks {
    chunks = List.copyOf(chunks);
    Checks.atLeast("The number of chunks", chunks.size(), 1);
    Tensor first = chunks.get(0);
    for (Tensor chunk : chunks) {
      if (chunk.rank() == 0
          || chunk.dtype() != first.dtype()
          || !Arrays.equals(Shapes.tail(chunk.shape()), Shapes.tail(first.shape()))) {
        throw new TensorException(
            "%s and %s are no chunks of one tensor. Give them one dtype, a first axis, and equal other axes."
                .formatted(first.view, chunk.view));
      }
    }
  }

  /** Returns these tensors as the chunks of one. */
  public static TensorChunks of(Tensor... chunks) {
    return new TensorChunks(List.of(chunks));
  }
}
