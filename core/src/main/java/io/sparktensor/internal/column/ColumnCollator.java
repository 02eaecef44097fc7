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

/** Collates one column of one batch: checks every row's header, then gathers the rows once. */
record ColumnCollator(
    SpecCheck check,
    UnaryOperator<DType> conversion,
    RowSelection selection,
    int index,
    BatchArena scope) {
  /** Sees a run of equally shaped rows, or one null row as a null span. */
  interface Visitor {
    void visit(int row, int count, @Nullable RowPointer span);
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
    ContiguousRows packed = packed(true);
    if (packed != null) {
      return run(packed, Shapes.prepend(rows(), requireNonNull(check.shape())));
    }
    Gather gather = new Gather(rows());
    walk(
        fill,
        true,
        (row, count, span) -> {
          if (span != null) {
            gather.add(span, 0, count * span.size, (long) row * span.size);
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
    ContiguousRows packed = packed(false);
    if (packed != null) {
      RowShapes shapes = packed.shapes();
      return new RaggedChunk(
          run(packed, new int[] {shapes.offset(rows())}), shapes, check.rankOf(shapes));
    }
    Gather gather = new Gather(rows());
    RowShapes shapes = survey(fill, gather);
    TensorView values = run(gather, new int[] {shapes.offset(rows())}, null);
    return new RaggedChunk(values, shapes, check.rankOf(shapes));
  }

  /**
   * Returns null if the rows must be walked one by one, which also finds the first that is wrong.
   */
  @Nullable ContiguousRows packed(boolean stacking) {
    ContiguousRows packed =
        check.type().form() == ColumnType.Form.OTHER ? null : ContiguousRows.of(selection, index);
    if (packed == null) {
      return null;
    }
    RowPointer span = new RowPointer();
    try {
      for (int row : packed.telling()) {
        locate(row, span, null);
        check.check(span, row, stacking);
      }
      return packed;
    } catch (TensorException refusal) {
      return null;
    }
  }

  private TensorView run(ContiguousRows packed, int[] shape) {
    DType dtype = dtype();
    if (packed.areScattered(dtype)) {
      TensorView target = scope.allocate(dtype, shape);
      packed.copyTo(target);
      return target;
    }
    TensorView borrowed = packed.borrow(scope, dtype, shape);
    return borrowed != null ? borrowed : run(packed.gather(), shape, null);
  }

  /** Returns the shape of every row, and lists their elements in {@code gather} if there is one. */
  RowShapes survey(@Nullable Number fill, @Nullable Gather gather) {
    RowShapes shapes = new RowShapes(rows());
    walk(
        fill,
        false,
        (row, count, span) -> {
          if (span == null) {
            shapes.addNull();
            return;
          }
          if (gather != null) {
            gather.add(span, 0, count * span.size, shapes.offset(row));
          }
          for (int i = 0; i < count; i++) {
            shapes.add(span.dims, span.rank, span.size);
          }
        });
    return shapes;
  }

  void walk(@Nullable Number fill, boolean stacking, Visitor visitor) {
    TensorView elementFill =
        fill != null && check.type().form() == ColumnType.Form.LIST ? scalar(fill) : null;
    RowPointer span = new RowPointer();
    int row = 0;
    long listed = 0;
    while (row < rows()) {
      boolean present = locate(row, span, elementFill);
      if (present) {
        check.check(span, selection.first() + row, stacking);
      }
      int count = present && span.rows > 1 ? selection.run(row, span.rows) : 1;
      if (present && check.type().form() == ColumnType.Form.LIST) {
        // A sparse vector has just been made dense, on the heap.
        long bytes = (long) span.size * requireNonNull(check.dtype()).bytes();
        listed = stacking ? rows() * bytes : listed + count * bytes;
        scope.checkBatchBytes(check.type().name(), rows(), listed);
      }
      visitor.visit(row, count, present ? span : null);
      row += count;
    }
  }

  void checkBatchBytes(int[] rowShape) {
    scope.checkBatchBytes(check.type().name(), dtype(), rows(), rowShape);
  }

  /** A row by itself need not agree with the others: a transform may be about to resize it. */
  TensorView view(int row) {
    RowPointer span = new RowPointer();
    if (!locate(row, span, null)) {
      throw new TensorException(
          "Column \"%s\" is null in row %d. Ask isNull first, or filter such rows out."
              .formatted(check.type().name(), selection.first() + row));
    }
    // A chunk lasts as long as the scope's lease.
    span.lease = span.lease == Lease.FOREVER ? scope.lease() : span.lease;
    return converted(span.view());
  }

  private boolean locate(int row, RowPointer span, @Nullable TensorView elementFill) {
    String name = check.type().name();
    if (check.type().form() == ColumnType.Form.OTHER) {
      throw new TensorException(
          "Column \"%s\" holds no numbers. Read it with values(\"%<s\", type).".formatted(name));
    }
    try {
      return selection.chunk(row).locate(index, selection.row(row), span, elementFill);
    } catch (TensorException e) {
      throw new TensorException(
          "Column \"%s\", row %d: %s".formatted(name, selection.first() + row, e.getMessage()), e);
    }
  }

  TensorView run(Gather gather, int[] shape, @Nullable Number fill) {
    DType dtype = dtype();
    TensorView scalar = fill == null ? null : scalar(fill);
    try {
      return gather.run(dtype, shape, scalar, scope);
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
