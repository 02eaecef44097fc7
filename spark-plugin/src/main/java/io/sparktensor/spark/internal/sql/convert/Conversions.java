package io.sparktensor.spark.internal.sql.convert;

import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.HeapGuard;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.SpecInference;
import io.sparktensor.spark.internal.sql.expressions.Kernel;
import io.sparktensor.spark.internal.sql.expressions.KernelExpression;
import io.sparktensor.udt.internal.TensorFields;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.functions;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.StructField;
import org.jspecify.annotations.Nullable;

/** Replaces one column of a DataFrame with a converted one, and keeps its hint true. */
public final class Conversions {
  private Conversions() {}

  public static Dataset<Row> range(SparkSession spark, long rows, int[] shape) {
    TensorSpec spec = TensorSpec.fixed(DType.INT64, shape);
    int[] lengths = shape.clone();
    long bytes = (long) Long.BYTES * Shapes.size(DType.INT64, shape);
    Kernel full =
        Kernel.ofColumn(
            "tensor_full",
            Schemas.VALUE,
            spec,
            TensorFields.type(spec.kind()),
            ids -> {
              HeapGuard.checkCarries("A cell", bytes);
              return Cells.encode(Internals.view(Tensor.full(DType.INT64, (Long) ids[0], lengths)));
            });
    return spark
        .range(Checks.atLeast("The number of rows", rows, 0))
        .select(
            KernelExpression.call(full, functions.col("id"))
                .as(Schemas.VALUE, TensorFields.withHint(Metadata.empty(), spec)));
  }

  public static Dataset<Row> toTensor(
      Dataset<Row> frame, String column, TensorSpec wanted, @Nullable Number fill) {
    StructField field = Schemas.field(frame.schema(), column);
    DataType numbers = Schemas.withoutDecimals(field.dataType());
    if (!numbers.equals(field.dataType())) {
      return toTensor(
          frame.withColumn(column, Schemas.ref(column).cast(numbers).as(column, field.metadata())),
          column,
          wanted,
          fill);
    }
    ColumnType input = Schemas.column(field);
    if (input.form() == ColumnType.Form.OTHER) {
      throw new TensorException(
          "Column \"%s\" is %s, which is no tensor, number, vector or array of numbers. Cast decimals and text to double first; read bytes with Tensor.fromBytes in a batch UDF."
              .formatted(column, field.dataType().simpleString()));
    }
    TensorSpec hint = wanted.dtype().or(input.spec()::dtype).map(wanted::withDType).orElse(wanted);
    // A tensor's hinted dtype may be stale, and only a dtype that was asked for may convert it.
    Kernel kernel =
        ConversionKernels.toTensor(
            column, field.dataType(), input.isTensor() ? wanted : hint, fill);
    return replace(frame, column, kernel, TensorFields.withHint(field.metadata(), hint));
  }

  /** Takes the shape from the first row, so that the conversion can hold the others to it. */
  public static Dataset<Row> asFixed(Dataset<Row> frame, String column) {
    TensorSpec fixed = TensorSpec.of(TensorKind.FIXED);
    TensorSpec first = SpecInference.complete(toTensor(frame, column, fixed, null), column);
    Dataset<Row> converted =
        toTensor(frame, column, first.shape().map(fixed::withShape).orElse(fixed), null);
    return SpecInference.withHint(converted, column, first);
  }

  public static Dataset<Row> cast(Dataset<Row> frame, String column, DType dtype) {
    return toTensor(
        frame,
        column,
        Schemas.tensorSpec(Schemas.field(frame.schema(), column)).withDType(dtype),
        null);
  }

  public static Dataset<Row> toArray(Dataset<Row> frame, String column, boolean nested) {
    StructField field = Schemas.field(frame.schema(), column);
    TensorSpec spec = SpecInference.require(frame, column, nested);
    int rank = nested ? spec.shape().orElseThrow().length : ConversionKernels.FLAT;
    Kernel kernel = ConversionKernels.toArray(column, spec.dtype().orElseThrow(), rank);
    return replace(frame, column, kernel, TensorFields.withoutHint(field.metadata()));
  }

  public static Dataset<Row> toVector(Dataset<Row> frame, String column) {
    StructField field = Schemas.field(frame.schema(), column);
    Schemas.tensorSpec(field);
    return replace(
        frame,
        column,
        ConversionKernels.toVector(column),
        TensorFields.withoutHint(field.metadata()));
  }

  private static Dataset<Row> replace(
      Dataset<Row> frame, String column, Kernel kernel, Metadata metadata) {
    return frame.withColumn(
        column, KernelExpression.call(kernel, Schemas.ref(column)).as(column, metadata));
  }
}
