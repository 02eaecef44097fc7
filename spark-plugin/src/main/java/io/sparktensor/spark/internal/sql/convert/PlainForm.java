package io.sparktensor.spark.internal.sql.convert;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.Rearrange;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.Signatures;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.SpecInference;
import io.sparktensor.spark.internal.sql.expressions.Kernel;
import io.sparktensor.spark.internal.sql.expressions.KernelExpression;
import io.sparktensor.udt.internal.TensorFields;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.MetadataBuilder;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Converts tensors to and from types that every engine has: nested arrays if they are fixed, and a
 * struct of data and shape if they are ragged.
 */
public final class PlainForm {
  /** The key in a column's metadata, whose value is such as {@code fixed uint8[8,8]}. */
  private static final String KEY = "spark.tensor.plain";

  private PlainForm() {}

  public static Dataset<Row> toPlain(Dataset<Row> frame) {
    List<Column> columns = new ArrayList<>();
    for (ColumnType column : Schemas.columns(frame.schema())) {
      StructField field = Schemas.field(frame.schema(), column.name());
      if (!column.isTensor()) {
        Schemas.refuseNestedTensors(field.name(), field.dataType());
        columns.add(Schemas.ref(field.name()));
        continue;
      }
      // A ragged row has its shape with it, so only a declared one is recorded.
      TensorSpec spec = SpecInference.require(frame, field.name(), !column.isRagged());
      if (column.isRagged() && column.spec().shape().isEmpty()) {
        spec = TensorSpec.ragged(spec.dtype().orElseThrow());
      }
      Metadata metadata =
          new MetadataBuilder()
              .withMetadata(TensorFields.withoutHint(field.metadata()))
              .putString(KEY, spec.toString())
              .build();
      columns.add(
          KernelExpression.call(unpack(field.name(), spec), Schemas.ref(field.name()))
              .as(field.name(), metadata));
    }
    return frame.select(columns.toArray(Column[]::new));
  }

  /** Returns what {@link #toPlain} applies to one column. */
  public static Kernel unpack(String column, TensorSpec spec) {
    if (spec.dtype().isEmpty() || (spec.kind() == TensorKind.FIXED && spec.shape().isEmpty())) {
      throw new TensorException(
          "The result's type depends on the dtype and, if fixed, the shape, and this tensor is %s. Give them, as in 'uint8[8,8]'."
              .formatted(spec));
    }
    DType dtype = spec.dtype().orElseThrow();
    boolean fixed = spec.kind() == TensorKind.FIXED;
    DataType type =
        fixed
            ? Schemas.nestedArrays(dtype, spec.shape().orElseThrow().length, true)
            : Schemas.dataAndShape(Schemas.sparkType(dtype));
    return Kernel.ofColumn(
        "tensor_to_plain",
        column,
        spec,
        type,
        cells -> {
          TensorView view = Cells.decode((byte[]) cells[0]);
          if (view.dtype() != dtype || !fits(spec, view)) {
            throw new TensorException(
                "It is %s, and has a row of %s. Give it one dtype with tensor_cast, or mark it with tensor_as_ragged."
                    .formatted(spec, view));
          }
          return fixed
              ? Lists.write(view)
              : new GenericInternalRow(
                  new Object[] {
                    Lists.write(Rearrange.flatten(view)), Lists.write(JavaArrays.of(view.shape()))
                  });
        });
  }

  /** Returns the specs that {@link #toPlain} recorded. */
  public static Map<String, TensorSpec> recorded(StructType schema) {
    Map<String, TensorSpec> specs = new LinkedHashMap<>();
    for (StructField field : schema.fields()) {
      if (field.metadata().contains(KEY)) {
        String[] words = field.metadata().getString(KEY).split(" ", 2);
        specs.put(
            field.name(),
            Signatures.parse(
                Checks.choice(KEY, words[0], TensorKind.class), words[words.length - 1]));
      }
    }
    if (specs.isEmpty()) {
      throw new TensorException(
          "None of %s has the metadata that toPlain adds; some stores drop it. Give fromPlain the spec of each tensor column."
              .formatted(Arrays.toString(schema.fieldNames())));
    }
    return specs;
  }

  public static Dataset<Row> fromPlain(Dataset<Row> frame, Map<String, TensorSpec> specs) {
    Map<String, TensorSpec> spelled = new HashMap<>();
    specs.forEach((name, spec) -> spelled.put(Schemas.field(frame.schema(), name).name(), spec));
    return frame.select(
        Arrays.stream(frame.schema().fields())
            .map(field -> restore(field, spelled.get(field.name())))
            .toArray(Column[]::new));
  }

  private static Column restore(StructField field, @Nullable TensorSpec spec) {
    if (spec == null) {
      return Schemas.ref(field.name());
    }
    DataType values = valuesType(field.dataType());
    if (Schemas.elementDType(values) == null && !values.equals(Schemas.UINT64)) {
      throw new TensorException(
          "Column \"%s\" is %s, which is not what toPlain makes. Convert it with Tensors.toTensor."
              .formatted(field.name(), field.dataType().simpleString()));
    }
    return KernelExpression.call(
            pack(field.name(), field.dataType(), spec), Schemas.ref(field.name()))
        .as(
            field.name(),
            TensorFields.withHint(
                new MetadataBuilder().withMetadata(field.metadata()).remove(KEY).build(), spec));
  }

  private static boolean fits(TensorSpec spec, TensorView view) {
    return spec.shape().map(shape -> Shapes.matches(shape, view.shape())).orElse(true);
  }

  /**
   * Returns the type of the {@code data} of a ragged plain column, and any other type unchanged.
   */
  private static DataType valuesType(DataType input) {
    return input instanceof StructType struct
            && struct.size() == 2
            && struct.fields()[0].dataType() instanceof ArrayType data
            && struct.asNullable().equals(Schemas.dataAndShape(data.elementType()))
        ? data
        : input;
  }

  /**
   * Refuses rows that the spec does not hold exactly: anyone may have written to a shared table.
   */
  private static Kernel pack(String column, DataType input, TensorSpec spec) {
    return Kernel.ofColumn(
        "tensor_from_plain",
        column,
        spec,
        TensorFields.type(spec.kind()),
        values -> {
          TensorView stored = read(values[0], input, spec);
          TensorView view = Cast.of(stored, spec.dtype().orElse(stored.dtype()));
          if (!fits(spec, view) || !isSame(Cast.of(view, stored.dtype()), stored)) {
            throw new TensorException(
                "A row of %s does not fit %s exactly. Give fromPlain a spec that holds every row."
                    .formatted(stored, spec));
          }
          return Cells.encode(view);
        });
  }

  private static boolean isSame(TensorView left, TensorView right) {
    return left.equals(right)
        || Arrays.equals(JavaArrays.toDoubles(left), JavaArrays.toDoubles(right));
  }

  private static TensorView read(Object value, DataType input, TensorSpec spec) {
    if (input instanceof StructType && value instanceof InternalRow row) {
      if (row.isNullAt(0) || row.isNullAt(1)) {
        throw new TensorException("A row lacks its data or its shape. Set both, or make it null.");
      }
      TensorView values = Lists.read(row.getArray(0), valuesType(input), null);
      TensorView shape =
          Lists.read(row.getArray(1), Schemas.nestedArrays(DType.INT32, 1, true), null);
      return values.reshape(JavaArrays.toFlat(shape, int[].class));
    }
    TensorView nested = Lists.read(value, input, null);
    // Arrays do not show the lengths that follow an empty axis.
    int[] shape = spec.shape().orElse(nested.shape());
    int empty = Arrays.stream(nested.shape()).boxed().toList().indexOf(0);
    return empty >= 0
            && shape.length == nested.rank()
            && Arrays.equals(shape, 0, empty + 1, nested.shape(), 0, empty + 1)
        ? nested.reshape(shape)
        : nested;
  }
}
