package io.sparktensor.spark.internal.source;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.formats.Safetensors;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.compat.Shim;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.SparkArrow;
import java.util.Arrays;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;

/** Refuses what a format cannot hold: while planning if the schema shows it, or in the task. */
final class WriteRules {
  private WriteRules() {}

  static void checkSchema(Format format, StructType schema, Options options) {
    if (format == Format.SNAPSHOT) {
      throw new TensorException(
          "This session cannot write a snapshot through the data source, and no stream can. Call Tensors.register first, or use Snapshots.write; for a stream, inside foreachBatch.");
    }
    if (format == Format.NPZ) {
      throw new TensorException(
          "npz is only read. Write several columns as safetensors, or one as npy.");
    }
    if (format != Format.PARQUET
        && !options.get("compression", "none").matches("(?i)none|uncompressed")) {
      throw new TensorException(
          format + " is written with no compression. Remove that option, or write parquet.");
    }
    if (format == Format.NPY && schema.size() != 1) {
      throw new TensorException(
          "An npy file holds one column, and these are %s. Select one, or write safetensors."
              .formatted(Arrays.toString(schema.fieldNames())));
    }
    for (ColumnType column : Schemas.columns(schema)) {
      DataType type = schema.apply(column.name()).dataType();
      if (!column.isTensor()) {
        Schemas.refuseNestedTensors(column.name(), type);
        try {
          new SparkArrow("UTC").canonicalSchema(new StructType().add(column.name(), type));
        } catch (UnsupportedOperationException e) {
          throw refusal(
              "an Arrow schema",
              column.name(),
              "is " + type.simpleString(),
              "Convert it, or drop it.");
        }
      }
      if (isArrays(format)
          && (column.isRagged()
              || !(column.isTensor() || column.form() == ColumnType.Form.NUMBER))) {
        throw refusal(
            format,
            column.name(),
            "is " + type.simpleString(),
            "Make it a fixed tensor, drop it, or write arrow or parquet.");
      }
      if (format == Format.SAFETENSORS && column.name().equals(Safetensors.METADATA)) {
        throw refusal(format, column.name(), "has a reserved name", "Rename it.");
      }
      checkSpec(format, column.name(), column.spec());
    }
  }

  static void checkFolder(Format format, Path folder, Configuration conf) {
    if (SnapshotRows.hasManifest(folder, conf)) {
      throw new TensorException(
          "%s holds a snapshot, whose readers would never see %s files. Append with Snapshots.write, or use another path."
              .formatted(folder, format));
    }
  }

  static void checkSpec(Format format, String column, TensorSpec spec) {
    DType dtype = spec.dtype().orElse(null);
    if (dtype == DType.BFLOAT16 && format != Format.SAFETENSORS) {
      throw refusal(
          format,
          column,
          "is bfloat16",
          "Cast it to float32, which loses nothing, or write safetensors.");
    }
    if (format == Format.PARQUET && dtype == DType.FLOAT16 && Shim.parquetFloat16() == null) {
      throw refusal(
          "Spark 3.5's parquet",
          column,
          "is float16",
          "Cast it to float32, which loses nothing, or write arrow.");
    }
    boolean emptyList =
        spec.shape()
            .filter(
                shape ->
                    spec.kind() == TensorKind.RAGGED
                        ? shape.length == 0
                        : Shapes.size(DType.BOOL, shape) == 0)
            .isPresent();
    if (format == Format.PARQUET && emptyList) {
      throw refusal(
          "PyArrow's parquet",
          column,
          "is " + spec + ", and so a fixed-size list of nothing",
          "Change its kind, or write arrow.");
    }
  }

  static void checkNull(Format format, String column) {
    if (isArrays(format)) {
      throw refusal(format, column, "has a null", "Filter or fill it, or write arrow or parquet.");
    }
  }

  static void checkRow(Format format, String column, TensorSpec spec, TensorView row) {
    int[] shape = spec.shape().orElseThrow();
    if (row.dtype() != spec.dtype().orElseThrow()
        || !Shapes.matches(shape, row.shape(), row.shape().length)) {
      throw refusal(
          format,
          column,
          "is " + spec + " and has a row of " + row,
          row.dtype() != spec.dtype().orElseThrow()
              ? "Give it one dtype with tensor_cast."
              : row.shape().length != shape.length
                  ? "Give all rows one rank, or write the column as it is with Spark's own parquet."
                  : "Resize it, or mark it with tensor_as_ragged.");
    }
  }

  private static boolean isArrays(Format format) {
    return format == Format.NPY || format == Format.SAFETENSORS;
  }

  private static TensorException refusal(
      Object target, String column, String problem, String remedy) {
    return new TensorException(
        "Column \"%s\" %s, which %s cannot hold. %s".formatted(column, problem, target, remedy));
  }
}
