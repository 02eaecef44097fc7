package io.sparktensor.internal.column;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.Shapes;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/**
 * Checks that a column keeps one dtype and, if it is stacked, one shape, across all batches of a
 * task. The first row decides whatever the column's hint leaves open. Safe for several threads.
 */
public final class SpecCheck {
  private final ColumnType type;
  private final String shapeRemedy;
  private volatile int lastRank = 1;
  private final AtomicReference<@Nullable DType> dtype;
  private final AtomicReference<int @Nullable []> shape;

  public SpecCheck(ColumnType type) {
    this(
        type,
        (type.isTensor()
                ? "Resize it, or mark the column with Tensors.asRagged(df, \"%s\")."
                : "Give the rows one length, or ask for the column as ragged(\"%s\").")
            .formatted(type.name()));
  }

  public SpecCheck(ColumnType type, String shapeRemedy) {
    this.type = type;
    this.shapeRemedy = shapeRemedy;
    this.dtype = new AtomicReference<>(type.spec().dtype().orElse(null));
    this.shape = new AtomicReference<>(type.spec().shape().orElse(null));
  }

  /**
   * Returns the rank to give a ragged batch: its rows', or if all are null, the column's so far.
   */
  int rankOf(RowShapes rows) {
    if (rows.isAllNull()) {
      return spec().shape().map(known -> known.length).orElse(lastRank);
    }
    lastRank = rows.maxRank();
    return rows.maxRank();
  }

  public ColumnType type() {
    return type;
  }

  @Nullable DType dtype() {
    return dtype.get();
  }

  int @Nullable [] shape() {
    return shape.get();
  }

  /** Returns the hint, completed by the rows seen so far. */
  public TensorSpec spec() {
    TensorSpec spec = type.spec();
    DType knownDType = dtype.get();
    int[] knownShape = shape.get();
    spec = knownDType == null ? spec : spec.withDType(knownDType);
    return knownShape == null ? spec : spec.withShape(knownShape);
  }

  /** Refuses a row that disagrees. A list column has a shape to keep only when it is stacked. */
  void check(RowPointer row, long position, boolean stacking) {
    if (type.form() != ColumnType.Form.LIST && dtype.get() != row.dtype) {
      dtype.compareAndSet(null, row.dtype);
      if (dtype.get() != row.dtype) {
        throw disagreement(
            row,
            position,
            type.spec().dtype().isPresent(),
            "A column has one dtype: cast its parts with Tensors.cast before you combine them.");
      }
    }
    if (!type.isTensor() && !stacking) {
      return;
    }
    if (!type.isRagged() && shape.get() == null) {
      shape.compareAndSet(null, row.shape());
    }
    int[] expected = shape.get();
    if (expected != null && !Shapes.matches(expected, row.dims, row.rank)) {
      throw disagreement(row, position, type.spec().shape().isPresent(), shapeRemedy);
    }
  }

  private TensorException disagreement(
      RowPointer row, long position, boolean declared, String remedy) {
    return new TensorException(
        "Cannot %s column \"%s\": row %d is %s, but %s %s. %s"
            .formatted(
                type.isRagged() ? "collate" : "stack",
                type.name(),
                position,
                row,
                declared ? "the column is declared" : "earlier rows are",
                spec().signature(),
                remedy));
  }
}
