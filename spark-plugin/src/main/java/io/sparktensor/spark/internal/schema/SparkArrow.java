package io.sparktensor.spark.internal.schema;

import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.block.ColumnLayout;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ValueCodec;
import io.sparktensor.internal.formats.CanonicalColumn;
import io.sparktensor.spark.internal.compat.Values;
import io.sparktensor.udt.internal.TensorFields;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import java.util.function.UnaryOperator;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.types.IntervalUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.FieldType;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.execution.arrow.ArrowWriter;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.types.UserDefinedType;
import org.apache.spark.sql.util.ArrowUtils;
import org.apache.spark.sql.vectorized.ArrowColumnVector;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarBatchRow;
import org.jspecify.annotations.Nullable;

/** Gives columns that are no tensors the Arrow forms that Spark itself gives them. */
public record SparkArrow(String timeZone) implements ValueCodec {
  @Override
  public FieldVector toArrow(Column column, BufferAllocator allocator) {
    StructField field = JavaTypes.require(column);
    Schemas.refuseNestedTensors(field.name(), field.dataType());
    VectorSchemaRoot root =
        VectorSchemaRoot.of(arrowField(field.name(), field.dataType()).createVector(allocator));
    try {
      ArrowWriter writer = ArrowWriter.create(root);
      UnaryOperator<@Nullable Object> toInternal = Values.toInternal(field.dataType());
      GenericInternalRow row = new GenericInternalRow(1);
      for (Object value : column.values()) {
        row.update(0, toInternal.apply(value));
        writer.write(row);
      }
      writer.finish();
      return root.getVector(0);
    } catch (RuntimeException e) {
      root.close();
      throw e;
    }
  }

  /** Returns a schema in which tensors, each with a dtype and a rank, have the canonical types. */
  public Schema canonicalSchema(StructType table) {
    return new Schema(
        Arrays.stream(table.fields())
            .map(
                field -> {
                  TensorSpec spec = TensorFields.spec(field);
                  return spec == null
                      ? arrowField(field.name(), field.dataType().asNullable())
                      : new CanonicalColumn(spec).field(field.name());
                })
            .toList());
  }

  private Field arrowField(String name, DataType type) {
    return field(name, type, true, leaf -> false);
  }

  /**
   * Spark's own method for this has other parameters in each release; that for plain types does
   * not.
   *
   * @param opaque tells the types with no parts that are kept as bytes, and marked so
   */
  public Field field(String name, DataType type, boolean nullable, Predicate<DataType> opaque) {
    if (type instanceof UserDefinedType<?> udt) {
      return field(name, udt.sqlType(), nullable, opaque);
    }
    ArrowType arrow;
    List<Field> children = List.of();
    if (type instanceof ArrayType array) {
      arrow = ArrowType.List.INSTANCE;
      children = List.of(field("element", array.elementType(), array.containsNull(), opaque));
    } else if (type instanceof StructType struct) {
      arrow = ArrowType.Struct.INSTANCE;
      children =
          Arrays.stream(struct.fields())
              .map(field -> field(field.name(), field.dataType(), field.nullable(), opaque))
              .toList();
    } else if (type instanceof MapType map) {
      arrow = new ArrowType.Map(false);
      children =
          List.of(
              field(
                  "entries",
                  new StructType()
                      .add("key", map.keyType(), false)
                      .add("value", map.valueType(), map.valueContainsNull()),
                  false,
                  opaque));
    } else if (opaque.test(type)) {
      Map<String, String> mark = Map.of(ColumnLayout.OPAQUE, type.simpleString());
      return new Field(
          name, new FieldType(nullable, ArrowType.Binary.INSTANCE, null, mark), children);
    } else if (type.equals(DataTypes.CalendarIntervalType)) {
      // As Spark 4 has it. Spark 3.5 has no Arrow type for it.
      arrow = new ArrowType.Interval(IntervalUnit.MONTH_DAY_NANO);
    } else {
      arrow = ArrowUtils.toArrowType(type, timeZone, false);
    }
    return new Field(name, new FieldType(nullable, arrow, null), children);
  }

  @Override
  public Column fromArrow(FieldVector vector) {
    ColumnVector reader;
    try {
      reader = new ArrowColumnVector(vector);
    } catch (UnsupportedOperationException e) {
      throw new TensorException(
          "Spark has no type for the Arrow vector "
              + vector.getField()
              + ". Convert it to one that Spark has.",
          e);
    }
    DataType type = reader.dataType();
    UnaryOperator<@Nullable Object> toExternal = Values.toExternal(type);
    ColumnarBatchRow row = new ColumnarBatchRow(new ColumnVector[] {reader});
    List<@Nullable Object> values = new ArrayList<>();
    for (row.rowId = 0; row.rowId < vector.getValueCount(); row.rowId++) {
      values.add(row.isNullAt(0) ? null : toExternal.apply(row.get(0, type)));
    }
    return Column.ofValues(
        vector.getName(), values, DataTypes.createStructField(vector.getName(), type, true));
  }
}
