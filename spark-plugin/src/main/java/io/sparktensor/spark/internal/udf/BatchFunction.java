package io.sparktensor.spark.internal.udf;

import io.sparktensor.Batch;
import io.sparktensor.Internals;
import io.sparktensor.Ragged;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.memory.HostMemory;
import io.sparktensor.internal.memory.PageableMemory;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;

/** Maps one batch to any number of batches. Every kind of user function is adapted to this. */
public interface BatchFunction extends Serializable {
  List<Batch> apply(Batch input) throws Exception;

  /**
   * A function in two halves. {@code ready} prepares a batch and returns the second half, which
   * runs on another thread while the next batch is prepared.
   */
  interface Overlapping extends BatchFunction {
    Callable<List<Batch>> ready(Batch input) throws Exception;

    /** Returns whether the second half runs on a GPU, whose input is staged first. */
    boolean usesGpu();

    @Override
    default List<Batch> apply(Batch input) throws Exception {
      return ready(input).call();
    }
  }

  /** Returns what {@code explain()} shows. */
  default String name() {
    return "a Java function";
  }

  /** Returns the memory that its batches are gathered into. It is called in the task. */
  default HostMemory staging() {
    return PageableMemory.INSTANCE;
  }

  static BatchFunction ofBatches(TensorFunction<Batch, Batch> function) {
    return input -> {
      Batch output = function.apply(input);
      if (output == null) {
        throw new TensorException(
            "The function returned null. Return a Batch; Batch.empty() drops the rows.");
      }
      return List.of(output);
    };
  }

  /** A stacked tensor has no nulls, so the function sees the runs of rows between them. */
  static BatchFunction ofStacked(String column, TensorFunction<Tensor, ?> function) {
    return input -> {
      boolean[] present = input.mask(column).toBooleanArray();
      List<Batch> outputs = new ArrayList<>();
      int from = 0;
      while (from < present.length) {
        int to = from + 1;
        while (to < present.length && present[to] == present[from]) {
          to++;
        }
        Object output =
            present[from]
                ? function.apply(input.slice(from, to).tensor(column))
                : Collections.nCopies(to - from, null);
        outputs.add(pure(column, output));
        from = to;
      }
      return outputs;
    };
  }

  static BatchFunction ofRagged(String column, TensorFunction<Ragged, ?> function) {
    return input -> List.of(pure(column, function.apply(input.ragged(column))));
  }

  /** A null row gives one null row, and the function does not see it. */
  static BatchFunction ofRows(
      String column, TensorFunction<Tensor, ? extends List<? extends @Nullable Tensor>> function) {
    return input -> {
      List<@Nullable Tensor> outputs = new ArrayList<>();
      for (Tensor row : input.tensors(column)) {
        List<? extends @Nullable Tensor> output =
            row == null ? Collections.<@Nullable Tensor>singletonList(null) : function.apply(row);
        if (output == null) {
          throw new TensorException(
              "The function returned null. Return a list; an empty one drops the row.");
        }
        outputs.addAll(output);
      }
      return List.of(pure(column, outputs));
    };
  }

  private static Batch pure(String column, @Nullable Object output) {
    if (output instanceof Tensor stacked) {
      return Internals.batch(
          BatchColumns.onHeap(
              List.of(Column.ofStacked(column, Internals.view(stacked), null, false))));
    }
    if (output instanceof Ragged ragged) {
      return Batch.empty().with(column, ragged);
    }
    if (output instanceof List<?> rows) {
      return Batch.empty().with(column, Checks.allOf(column, rows, Tensor.class));
    }
    throw new TensorException(
        "The function returned %s. Return a Tensor, a Ragged or a List of tensors."
            .formatted(output == null ? "null" : "a " + output.getClass().getName()));
  }
}
