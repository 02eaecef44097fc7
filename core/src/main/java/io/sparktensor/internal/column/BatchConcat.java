package io.sparktensor.internal.column;

import io.sparktensor.TensorException;
import io.sparktensor.internal.BadRows;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.Rearrange;
import io.sparktensor.internal.tensor.TensorView;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.stream.IntStream;

/** Joins the rows of batches that have the same columns. */
public final class BatchConcat {
  /** A function from a batch to a batch. */
  public interface Work<E extends Exception> {
    BatchColumns on(BatchColumns rows) throws E;
  }

  private BatchConcat() {}

  /**
   * Applies {@code work} to at most {@code most} rows at a time, and joins the results. An error
   * numbers its bad rows within the whole batch.
   */
  public static <E extends Exception> BatchColumns inParts(
      BatchColumns rows, int most, Work<E> work) throws E {
    if (rows.rows() <= most) {
      return work.on(rows);
    }
    List<BatchColumns> parts = new ArrayList<>();
    for (int from = 0; from < rows.rows(); from += most) {
      int to = from + Math.min(most, rows.rows() - from);
      try {
        parts.add(work.on(rows.take(IntStream.range(from, to).toArray())));
      } catch (TensorException e) {
        throw BadRows.shifted(e, from);
      }
    }
    return of(parts);
  }

  public static BatchColumns of(List<BatchColumns> batches) {
    BatchColumns first = batches.get(0);
    if (batches.size() == 1) {
      return first;
    }
    if (batches.stream()
        .anyMatch(batch -> !Set.copyOf(batch.names()).equals(Set.copyOf(first.names())))) {
      throw new TensorException(
          "These batches have different columns. Give each those of the first.");
    }
    return BatchColumns.onHeap(
        first.names().stream()
            .map(name -> join(batches.stream().map(batch -> batch.column(name)).toList()))
            .toList());
  }

  private static Column join(List<Column> parts) {
    ColumnType type = parts.get(0).type();
    if (parts.stream()
        .anyMatch(
            part -> part.type().form() != type.form() || !part.type().spec().equals(type.spec()))) {
      throw new TensorException(
          "Column \"%s\" differs between batches. Give it one type.".formatted(type.name()));
    }
    if (type.form() != ColumnType.Form.NUMBER) {
      return Column.of(
          type, new ObjectChunk(parts.stream().flatMap(part -> part.values().stream()).toList()));
    }
    // As Java values, unsigned numbers would come back wider.
    TensorView present =
        Rearrange.concat(parts.stream().map(part -> JavaArrays.of(part.present())).toList(), 0);
    return Column.ofStacked(
        type.name(),
        Rearrange.concat(parts.stream().map(part -> part.stack(0)).toList(), 0),
        JavaArrays.toFlat(present, boolean[].class),
        true);
  }
}
