package io.sparktensor.torch;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One batch on its device. It is valid until it is closed, and its memory is not reused before.
 *
 * <p>Closing it closes its arrays and all that were computed from them, so close it after the
 * backward pass. On the CPU the arrays and their views share the loader's buffers: to keep one
 * longer, attach a {@code duplicate()} to another manager.
 */
public interface TorchBatch extends AutoCloseable {

  /** Returns the number of rows, with any filler. */
  int rows();

  /** Returns the only array: that of a pure tensor dataset, or of a collate function. */
  NDArray get();

  /** Returns the stacked or padded column {@code name}, whose first axis is the rows. */
  NDArray get(String name);

  /** Returns a mask that is false where column {@code name} was filled (bool[rows]) or padded. */
  NDArray mask(String name);

  /** Returns the ragged column {@code name}, as values and offsets. */
  TorchRagged ragged(String name);

  /** Returns the padded column {@code name}, with its mask and lengths. */
  TorchPadded padded(String name);

  /**
   * Returns column {@code name} as a list of {@code type}: Java values if it holds no numbers, or
   * with the option {@code perRow}, an {@code NDArray} for each row.
   */
  <T> List<@Nullable T> values(String name, Class<T> type);

  /**
   * Returns what the collate function returned, with each tensor as an {@code NDArray}, {@link
   * TorchRagged} or {@link TorchPadded}. With no such function, it is a map of the columns.
   */
  @Nullable Object result();

  /** Returns the manager that owns the arrays, and is closed with the batch. */
  NDManager manager();

  @Override
  void close();
}
