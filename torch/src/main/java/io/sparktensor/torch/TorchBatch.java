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
  int rows();

  /** Returns the only array: that of a pure tensor dataset, or of a collate function. */
  NDArray get();

  /** Returns a stacked or padded column. */
  NDArray get(String name);

  /** Returns what is real in a filled column (bool[rows]) or in a padded one. */
  NDArray mask(String name);

  TorchRagged ragged(String name);

  TorchPadded padded(String name);

  /**
   * Returns a column that is a list: Java values for one that holds no numbers, or an {@code
   * NDArray} for each row.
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
