package io.sparktensor.spark.internal.udf;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.Table;
import io.sparktensor.internal.face.Faces;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.View;
import io.sparktensor.spark.internal.compat.Values;
import io.sparktensor.spark.internal.schema.JavaTypes;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.udt.internal.TensorFields;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.UnaryOperator;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** Turns the batches that a function returns into rows, and holds them to one schema. */
public final class RowWriter {
  private final StructType schema;
  private final boolean sampled;
  private final List<FieldWriter> writers;

  /**
   * @param sampled whether the schema came from a sample run, and not from the user
   */
  public RowWriter(StructType schema, boolean sampled) {
    this.schema = schema;
    this.sampled = sampled;
    this.writers = Arrays.stream(schema.fields()).map(FieldWriter::new).toList();
  }

  /** Returns rows that share no memory with the batch. */
  public List<Row> write(Table batch) {
    if (batch.rows() == 0) {
      return List.of();
    }
    List<String> names = batch.names();
    if (names.size() != schema.size() || !names.containsAll(List.of(schema.fieldNames()))) {
      throw contradiction(
          "the columns " + names,
          Arrays.toString(schema.fieldNames()),
          "Return the same columns from every batch.");
    }
    Object[][] values = new Object[batch.rows()][schema.size()];
    for (int field = 0; field < schema.size(); field++) {
      FieldWriter writer = writers.get(field);
      List<? extends @Nullable Object> column =
          writer.write(batch.columns().get(names.indexOf(writer.field.name())));
      for (int row = 0; row < values.length; row++) {
        if (column.get(row) != null) {
          values[row][field] = requireNonNull(column.get(row));
        } else if (!writer.field.nullable()) {
          throw writer.refusal("a null", "Declare a schema in which it is nullable.");
        }
      }
    }
    return Arrays.stream(values).map(row -> Values.row(row, schema)).toList();
  }

  private TensorException contradiction(String returned, String expected, String remedy) {
    return new TensorException(
        "The function returned %s, but %s %s. %s"
            .formatted(
                returned, sampled ? "a sample run gave" : "the schema declares", expected, remedy));
  }

  private final class FieldWriter {
    private final StructField field;
    private final UnaryOperator<@Nullable Object> toInternal;
    private final UnaryOperator<@Nullable Object> toExternal;

    /** For a tensor field: its hint, completed by the first row that this task wrote. */
    private @Nullable TensorSpec spec;

    private @Nullable DType dtype;
    private int @Nullable [] shape;

    FieldWriter(StructField field) {
      this.field = field;
      this.toInternal = Values.toInternal(field.dataType());
      this.toExternal = Values.toExternal(field.dataType());
      this.spec = TensorFields.spec(field);
      this.dtype = spec == null ? null : spec.dtype().orElse(null);
      this.shape = spec == null ? null : spec.shape().orElse(null);
    }

    List<? extends @Nullable Object> write(Column column) {
      if (spec != null) {
        return tensors(column, spec);
      }
      if (column.type().isTensor()) {
        return arrays(column);
      }
      if (column.type().origin() instanceof StructField origin
          && origin.dataType().equals(field.dataType())) {
        return column.values();
      }
      List<@Nullable Object> values = new ArrayList<>();
      for (Object value : column.values()) {
        values.add(value == null ? null : plain(value));
      }
      return values;
    }

    private List<@Nullable Tensor> tensors(Column column, TensorSpec declared) {
      if (!column.type().isTensor() && sampled) {
        throw refusal("plain values", "Return the same form from every batch.");
      }
      List<@Nullable Tensor> rows = new ArrayList<>(column.rows());
      for (View row : column.tensors(null)) {
        if (row != null) {
          check(row, declared);
        }
        rows.add(row == null ? null : Faces.tensor(row));
      }
      return rows;
    }

    private void check(View row, TensorSpec declared) {
      if (dtype == null || (shape == null && declared.kind() == TensorKind.FIXED)) {
        dtype = dtype == null ? row.dtype() : dtype;
        shape = shape == null && declared.kind() == TensorKind.FIXED ? row.shape() : shape;
        spec =
            shape == null ? declared.withDType(dtype) : declared.withDType(dtype).withShape(shape);
      }
      if (row.dtype() != dtype) {
        throw refusal(
            "a row of " + row,
            "Cast it to " + dtype + (sampled ? "." : ", or declare " + row.dtype() + "."));
      }
      if (shape != null && !Shapes.matches(shape, row.shape(), row.shape().length)) {
        throw refusal(
            "a row of " + row,
            "If shapes vary, make it ragged: return a list or a Ragged from a batch function, or declare TensorSpec.ragged with TensorMapper's output or schema.");
      }
    }

    /** A declared array type takes tensors: flat, or with one array per axis. */
    private List<@Nullable Object> arrays(Column column) {
      int depth = Lists.depth(field.dataType());
      List<@Nullable Object> values = new ArrayList<>();
      for (View row : column.tensors(null)) {
        if (row != null
            && (sampled
                || Schemas.isVector(field.dataType())
                || row.shape().length != depth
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

    TensorException refusal(String returned, String remedy) {
      return contradiction(
          returned + " in column \"" + field.name() + "\"",
          spec == null ? field.dataType().simpleString() : spec.toString(),
          remedy);
    }
  }
}
