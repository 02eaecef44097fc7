package io.sparktensor.spark.internal.source.scan;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.parquet.ColumnValues;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.source.parquet.ParquetFile;
import io.sparktensor.spark.internal.source.values.ValueForm;
import io.sparktensor.udt.internal.TensorFields;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.jspecify.annotations.Nullable;

/** Opens the columns that a direct scan can read: those stored as Spark would write them. */
final class DirectColumns {
  private DirectColumns() {}

  static boolean reads(DataType type) {
    return isBytes(type)
        || number(type instanceof ArrayType array ? array.elementType() : type) != null;
  }

  /** Refuses a column that is missing, or that Spark would convert. */
  static ColumnValues.Opener of(ParquetFile file, String name, DataType type)
      throws DirectScan.Unsupported {
    boolean isList = type instanceof ArrayType;
    DType dtype = number(type instanceof ArrayType array ? array.elementType() : type);
    DirectScan.require(
        file.schema().storesAsSpark(name, dtype, isList),
        "column \"" + name + "\" is not stored under that exact name as " + type.simpleString());
    return isList
        ? group -> file.reader(group).arrays(name, requireNonNull(dtype))
        : group -> file.reader(group).flat(name, dtype);
  }

  /** Gives every row the same value, as for a partition column. */
  static ColumnValues.Opener constant(@Nullable Object value, DataType type) {
    UnsafeRow row =
        UnsafeProjection.create(new DataType[] {type})
            .apply(new GenericInternalRow(new Object[] {value}));
    ValueForm form = ValueForm.of(type);
    ColumnValues values =
        new ColumnValues() {
          @Override
          protected void addValueTo(ColumnBuilder column) {
            form.write(row, 0, column);
          }

          @Override
          public void next() {}

          @Override
          public void skip(long rows) {}
        };
    values.isNull = value == null;
    values.bits = row.getLong(0);
    values.bytes = row.getBytes();
    values.offset = (int) (values.bits >> Integer.SIZE);
    values.length = (int) values.bits;
    return group -> values;
  }

  private static boolean isBytes(DataType type) {
    return type.equals(DataTypes.StringType)
        || type.equals(DataTypes.BinaryType)
        || TensorFields.kind(type) != null;
  }

  private static @Nullable DType number(DataType type) {
    return type instanceof ArrayType || Schemas.isVector(type) ? null : Schemas.elementDType(type);
  }
}
