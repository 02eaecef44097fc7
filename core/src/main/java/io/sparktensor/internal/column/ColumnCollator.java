package io.sparktensor.internal.column;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Lease;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Collates one column of one batch: checks every row's header, then gathers the rows once.
 *
 * @param conversion gives the dtype to gather into, from the column's own
 * @param index the column's index in the chunks of the selection
 */
record ColumnCollator(
    SpecCheck check,
    UnaryOperator<DType> conversion,
    RowSelection selection,
    int index,
    BatchArena arena) {
  /** Receives a run of equally shaped rows, or a null pointer for one null row. */
  interface Visitor {
    void visit(int row, int count, @Nullable RowPointer pointer);
  }

  Column.@Nullable Origin origin() {
    DType own = check.dtype();
    return own == null || conversion.apply(own) == own ? new Column.Origin(selection, index) : null;
  }

  int rows() {
    return selection.size();
  }

  @Nullable Object listed(int row) {
    if (check.type().isTensor()) {
      // A chunk's own value may be the encoded cell.
      return locate(row, new RowPointer(), null) ? view(row) : null;
    }
    Object value = value(row);
    return value == null ? null : selection.chunk(row).listed(value);
  }

  @Nullable Object value(int row) {
    return selection.chunk(row).value(index, selection.row(row));
  }

  /** Returns {@code [rows, …]}. Without a fill, a null is an error. */
  TensorView stack(@Nullable Number fill) {
    ColumnType type = check.type();
    if (type.isRagged()) {
      throw new TensorException(
          "Column \"%s\" is ragged, so it is never stacked. Ask for ragged(\"%<s\"), or convert it with Tensors.asFixed."
              .formatted(type.name()));
    }
    ContiguousRows contiguous = contiguous(true);
    if (contiguous != null) {
      return run(contiguous, Shapes.prepend(rows(), requireNonNull(check.shape())));
    }
    Gather gather = new Gather(rows());
    walk(
        fill,
        true,
        (row, count, pointer) -> {
          if (pointer != null) {
            gather.add(pointer, 0, count * pointer.size, (long) row * pointer.size);
          } else if (fill == null) {
            throw nullRow(row);
          }
        });
    int[] shape = check.spec().shape().orElseThrow(() -> unknown("shape"));
    if (fill != null) {
      checkBatchBytes(shape);
    }
    return run(gather, Shapes.prepend(rows(), shape), fill);
  }

  /** Returns the rows end to end. A null row stays null; the fill is for nulls inside lists. */
  RaggedChunk concatenate(@Nullable Number fill) {
    ContiguousRows contiguous = contiguous(false);
    if (contiguous != null) {
      RowShapes shapes = contiguous.shapes();
      return new RaggedChunk(
          run(contiguous, new int[] {shapes.offset(rows())}), shapes, check.rankOf(shapes));
    }
    Gather gather = new Gather(rows());
    RowShapes shapes = readShapes(fill, gather);
    TensorView values = run(gather, new int[] {shapes.offset(rows())}, null);
    return new RaggedChunk(values, shapes, check.rankOf(shapes));
  }

  /**
   * Checks the rows if they allow the fast path. Returns null if they must be walked one by one,
   * which also finds the first bad row.
   */
  @Nullable ContiguousRows contiguous(boolean stacking) {
    ContiguousRows contiguous =
        check.type().form() == ColumnType.Form.OTHER ? null : ContiguousRows.of(selection, index);
    if (contiguous == null) {
      return null;
    }
    RowPointer pointer = new RowPointer();
    try {
      for (int row : contiguous.rowsToCheck()) {
        locate(row, pointer, null);
        check.check(pointer, row, stacking);
      }
      return contiguous;
    } catch (TensorException refusal) {
      return null;
    }
  }

  private TensorView run(ContiguousRows contiguous, int[] shape) {
    DType dtype = dtype();
    if (contiguous.areScattered(dtype)) {
      TensorView target = arena.allocate(dtype, shape);
      contiguous.copyTo(target);
      return target;
    }
    TensorView borrowed = contiguous.borrow(arena, dtype, shape);
    return borrowed != null ? borrowed : run(contiguous.gather(), shape, null);
  }

  /** Returns the shape of every row, and lists their elements in {@code gather} if there is one. */
  RowShapes readShapes(@Nullable Number fill, @Nullable Gather gather) {
    RowShapes shapes = new RowShapes(rows());
    walk(
        fill,
        false,
        (row, count, pointer) -> {
          if (pointer == null) {
            shapes.addNull();
            return;
          }
          if (gather != null) {
            gather.add(pointer, 0, count * pointer.size, shapes.offset(row));
          }
          for (int i = 0; i < count; i++) {
            shapes.add(pointer.dims, pointer.rank, pointer.size);
          }
        });
    return shapes;
  }

  void walk(@Nullable Number fill, boolean stacking, Visitor visitor) {
    TensorView elementFill =
        fill != null && check.type().form() == ColumnType.Form.LIST ? scalar(fill) : null;
    RowPointer pointer = new RowPointer();
    int row = 0;
    long listed = 0;
    while (row < rows()) {
      boolean present = locate(row, pointer, elementFill);
      if (present) {
        check.check(pointer, selection.first() + row, stacking);
      }
      int count = present && pointer.rows > 1 ? selection.run(row, pointer.rows) : 1;
      if (present && check.type().form() == ColumnType.Form.LIST) {
        // A sparse vector has just been made dense, on the heap.
        long bytes = (long) pointer.size * requireNonNull(check.dtype()).bytes();
        listed = stacking ? rows() * bytes : listed + count * bytes;
        arena.checkBatchBytes(check.type().name(), rows(), listed);
      }
      visitor.visit(row, count, present ? pointer : null);
      row += count;
    }
  }

  void checkBatchBytes(int[] rowShape) {
    arena.checkBatchBytes(check.type().name(), dtype(), rows(), rowShape);
  }

  /** Returns one row unchecked against the others, since a transform may be about to resize it. */
  TensorView view(int row) {
    RowPointer pointer = new RowPointer();
    if (!locate(row, pointer, null)) {
      throw new TensorException(
          "Column \"%s\" is null in row %d. Ask isNull first, or filter such rows out."
              .formatted(check.type().name(), selection.first() + row));
    }
    // A chunk lasts as long as the arena's lease.
    pointer.lease = pointer.lease == Lease.FOREVER ? arena.lease() : pointer.lease;
    return converted(pointer.view());
  }

  private boolean locate(int row, RowPointer pointer, @Nullable TensorView elementFill) {
    String name = check.type().name();
    if (check.type().form() == ColumnType.Form.OTHER) {
      throw new TensorException(
          "Column \"%s\" holds no numbers. Read it with values(\"%<s\", type).".formatted(name));
    }
    try {
      return selection.chunk(row).locate(index, selection.row(row), pointer, elementFill);
    } catch (TensorException e) {
      throw new TensorException(
          "Column \"%s\", row %d: %s".formatted(name, selection.first() + row, e.getMessage()), e);
    }
  }

  TensorView run(Gather gather, int[] shape, @Nullable Number fill) {
    DType dtype = dtype();
    TensorView scalar = fill == null ? null : scalar(fill);
    try {
      return gather.run(dtype, shape, scalar, arena);
    } catch (TensorException e) {
      throw Failures.inColumn(check.type().name(), e);
    }
  }

  TensorException nullRow(int row) {
    return new TensorException(
        "Cannot collate column \"%s\": row %d is null. Filter such rows out, or give a fill, and then mask(\"%1$s\") tells which rows are real."
            .formatted(check.type().name(), selection.first() + row));
  }

  /** Returns one row in the dtype that the column is gathered into. */
  TensorView converted(TensorView row) {
    DType dtype = conversion.apply(row.dtype());
    try {
      return Cast.of(row, dtype);
    } catch (TensorException e) {
      throw Failures.inColumn(check.type().name(), e);
    }
  }

  private DType dtype() {
    DType own = check.dtype();
    if (own == null) {
      throw unknown("dtype");
    }
    return conversion.apply(own);
  }

  private TensorView scalar(Number fill) {
    DType dtype = dtype();
    try {
      return Cast.scalar(fill, dtype);
    } catch (TensorException e) {
      throw new TensorException(
          "Cannot fill column \"%s\": %s".formatted(check.type().name(), e.getMessage()), e);
    }
  }

  private TensorException unknown(String what) {
    return new TensorException(
        "The %s of column \"%s\" is unknown, because it has no hint and no row but nulls so far. Declare it with Tensors.toTensor(df, column, spec)."
            .formatted(what, check.type().name()));
  }
}
