package io.sparktensor.spark.internal.source.scan;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.parquet.ColumnValues;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.source.parquet.ParquetFile;
import io.sparktensor.spark.internal.source.values.ValueForm;
import io.sparktensor.udt.internal.TensorFields;
import org.apache.parquet.schema.LogicalTypeAnnotation;
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName;
import org.apache.parquet.schema.Type;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.jspecify.annotations.Nullable;

/** The columns that a direct scan reads: those stored exactly as Spark would write their type. */
final class DirectColumns {
  private DirectColumns() {}

  static boolean reads(DataType type) {
    return isBytes(type)
        || number(type instanceof ArrayType array ? array.elementType() : type) != null;
  }

  /** Refuses a column that is missing, or that Spark would convert. */
  static ColumnValues.Opener of(ParquetFile file, String name, DataType type)
      throws DirectScan.Unfit {
    String otherwise =
        "column \"" + name + "\" is not stored under that exact name as " + type.simpleString();
    DirectScan.require(file.schema().containsField(name), otherwise);
    Type stored = file.schema().getType(name);
    if (!(type instanceof ArrayType array)) {
      DirectScan.require(holds(stored, type), otherwise);
      return ColumnValues.flat(file, name, number(type));
    }
    Type list = onlyChild(stored);
    Type element = list == null ? null : onlyChild(list);
    DirectScan.require(
        list != null
            && element != null
            && !stored.isRepetition(Type.Repetition.REPEATED)
            && LogicalTypeAnnotation.listType().equals(stored.getLogicalTypeAnnotation())
            && list.isRepetition(Type.Repetition.REPEATED)
            && list.getName().equals("list")
            && holds(element, array.elementType()),
        otherwise);
    return ColumnValues.arrays(file, name, requireNonNull(number(array.elementType())));
  }

  /** Gives every row one value of any type, as that of a partition's folder. */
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

  private static boolean holds(Type stored, DataType type) {
    if (!stored.isPrimitive() || stored.isRepetition(Type.Repetition.REPEATED)) {
      return false;
    }
    PrimitiveTypeName physical = stored.asPrimitiveType().getPrimitiveTypeName();
    LogicalTypeAnnotation logical = stored.getLogicalTypeAnnotation();
    DType dtype = number(type);
    if (dtype == null) {
      return physical == PrimitiveTypeName.BINARY
          && (logical == null || logical.equals(LogicalTypeAnnotation.stringType()));
    }
    PrimitiveTypeName usual =
        switch (dtype) {
          case BOOL -> PrimitiveTypeName.BOOLEAN;
          case FLOAT32 -> PrimitiveTypeName.FLOAT;
          case FLOAT64 -> PrimitiveTypeName.DOUBLE;
          case INT64 -> PrimitiveTypeName.INT64;
          default -> PrimitiveTypeName.INT32;
        };
    return physical == usual
        && (logical == null
            ? dtype != DType.INT8 && dtype != DType.INT16
            : logical.equals(LogicalTypeAnnotation.intType(Byte.SIZE * dtype.bytes(), true)));
  }

  private static @Nullable Type onlyChild(Type type) {
    return type.isPrimitive() || type.asGroupType().getFieldCount() != 1
        ? null
        : type.asGroupType().getType(0);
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
