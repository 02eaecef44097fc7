package io.sparktensor.spark.internal.udf;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.compat.Values;
import io.sparktensor.spark.internal.schema.JavaTypes;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.udt.internal.TensorFields;
import java.util.ArrayList;
import java.util.List;
import java.util.function.UnaryOperator;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructField;
import org.jspecify.annotations.Nullable;

/** Checks and converts what a function returns for one field of its schema, in one task. */
final class FieldRules {
  private final StructField field;
  private final boolean sampled;
  private final UnaryOperator<@Nullable Object> toInternal;
  private final UnaryOperator<@Nullable Object> toExternal;

  /** For a tensor field: its hint, completed by the first row that this task wrote. */
  private @Nullable TensorSpec spec;

  private @Nullable DType dtype;
  private int @Nullable [] shape;

  FieldRules(StructField field, boolean sampled) {
    this.field = field;
    this.sampled = sampled;
    this.toInternal = Values.toInternal(field.dataType());
    this.toExternal = Values.toExternal(field.dataType());
    this.spec = TensorFields.spec(field);
    this.dtype = spec == null ? null : spec.dtype().orElse(null);
    this.shape = spec == null ? null : spec.shape().orElse(null);
  }

  static TensorException contradiction(
      String returned, boolean sampled, String expected, String remedy) {
    return new TensorException(
        "The function returned %s, but %s %s. %s"
            .formatted(
                returned, sampled ? "a sample run gave" : "the schema declares", expected, remedy));
  }

  /** Returns the values as a {@code Row} takes them. */
  List<? extends @Nullable Object> write(Column column) {
    if (spec != null) {
      return tensors(column);
    }
    if (column.type().isTensor()) {
      return arrays(column);
    }
    if (isPassedThrough(column)) {
      return column.values();
    }
    List<@Nullable Object> values = new ArrayList<>();
    for (Object value : column.values()) {
      values.add(value == null ? null : plain(value));
    }
    return values;
  }

  /** Returns whether the column came unchanged from the input, and has this field's type. */
  boolean isPassedThrough(Column column) {
    return column.type().origin() instanceof StructField origin
        && origin.dataType().equals(field.dataType());
  }

  /**
   * Returns whether the elements of a stacked column are this field's numbers or arrays, bit for
   * bit.
   */
  boolean needsNoConversion(Column column) {
    return !(sampled && column.type().isTensor())
        && !Schemas.isVector(field.dataType())
        && column.spec().dtype().orElseThrow() != DType.UINT64
        && column.spec().dtype().orElseThrow() == Schemas.elementDType(field.dataType())
        && column.spec().shape().orElseThrow().length == Lists.depth(field.dataType());
  }

  /**
   * Returns whether any tensors of a dtype and a pattern of shapes pass {@link #check} from now on.
   */
  boolean acceptsAll(@Nullable DType common, int @Nullable [] pattern) {
    return common != null
        && common == dtype
        && (shape == null || (pattern != null && Shapes.matches(shape, pattern)));
  }

  void checkNullable() {
    if (!field.nullable()) {
      throw refusal("a null", "Declare a schema in which it is nullable.");
    }
  }

  void checkForm(Column column) {
    if (!column.type().isTensor() && sampled) {
      throw refusal("plain values", "Return the same form from every batch.");
    }
  }

  private List<@Nullable Object> tensors(Column column) {
    checkForm(column);
    boolean asCells = TensorFields.isPortable(field.dataType());
    List<@Nullable Object> rows = new ArrayList<>(column.rows());
    for (TensorView row : column.tensors(null)) {
      if (row != null) {
        check(row);
      }
      rows.add(row == null ? null : asCells ? Cells.encode(row) : Internals.tensor(row));
    }
    return rows;
  }

  void check(TensorView row) {
    TensorSpec declared = requireNonNull(spec);
    if (dtype == null || (shape == null && declared.kind() == TensorKind.FIXED)) {
      dtype = dtype == null ? row.dtype() : dtype;
      shape = shape == null && declared.kind() == TensorKind.FIXED ? row.shape() : shape;
      spec = shape == null ? declared.withDType(dtype) : declared.withDType(dtype).withShape(shape);
    }
    if (row.dtype() != dtype) {
      throw refusal(
          "a row of " + row,
          "Cast it to " + dtype + (sampled ? "." : ", or declare " + row.dtype() + "."));
    }
    if (shape != null && !Shapes.matches(shape, row.shape())) {
      throw refusal(
          "a row of " + row,
          "If shapes vary, make it ragged: return a list or a Ragged from a batch function, or declare TensorSpec.ragged with TensorMapper's output or schema.");
    }
  }

  /** A declared array type takes tensors: flat, or with one array per axis. */
  private List<@Nullable Object> arrays(Column column) {
    int depth = Lists.depth(field.dataType());
    List<@Nullable Object> values = new ArrayList<>();
    for (TensorView row : column.tensors(null)) {
      if (row != null
          && (sampled
              || Schemas.isVector(field.dataType())
              || row.rank() != depth
              || Elements.javaDType(row.dtype()) != Schemas.elementDType(field.dataType()))) {
        throw refusal(
            "a row of " + row, "Declare it with Tensors.field, or cast and reshape it to match.");
      }
      values.add(row == null ? null : toExternal.apply(Lists.write(row)));
    }
    return values;
  }

  /**
   * Spark would take an int for a bigint in some places and not others, so the class must match.
   */
  private @Nullable Object plain(Object value) {
    DataType implied = JavaTypes.of(value);
    if (implied != null && !implied.catalogString().equals(field.dataType().catalogString())) {
      throw refusal("values of " + implied.simpleString(), "Convert them, or declare that type.");
    }
    if (implied != null && (value instanceof Number || value instanceof String)) {
      return value;
    }
    try {
      return toExternal.apply(toInternal.apply(value));
    } catch (RuntimeException e) {
      TensorException refusal =
          refusal(
              "a " + value.getClass().getName(), "Give values as a Row of that type takes them.");
      refusal.addSuppressed(e);
      throw refusal;
    }
  }

  private TensorException refusal(String returned, String remedy) {
    return contradiction(
        returned + " in column \"" + field.name() + "\"",
        sampled,
        spec == null ? field.dataType().simpleString() : spec.toString(),
        remedy);
  }
}
