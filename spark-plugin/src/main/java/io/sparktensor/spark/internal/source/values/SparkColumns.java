package io.sparktensor.spark.internal.source.values;

import static java.util.Objects.requireNonNull;

import io.sparktensor.internal.block.BlockColumn;
import io.sparktensor.internal.block.ColumnLayout;
import io.sparktensor.internal.block.RowCodec;
import io.sparktensor.internal.block.SeededHash;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.compat.Values;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.SparkArrow;
import java.util.Arrays;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Describes a DataFrame's columns for blocks. Tensors are stored without headers, and other values
 * in the Arrow types that Spark gives them.
 */
public final class SparkColumns implements RowCodec {
  private static final int VECTOR_KIND = 0;
  private static final int VECTOR_VALUES = 3;

  private final List<ColumnType> columns;
  private final DataType[] types;
  private final List<ValueForm> forms;
  private final List<UnaryOperator<@Nullable Object>> toExternal;
  private final String timeZone;

  public SparkColumns(StructType schema, String timeZone) {
    this.columns = Schemas.columns(schema);
    this.types = Arrays.stream(schema.fields()).map(StructField::dataType).toArray(DataType[]::new);
    this.forms = Arrays.stream(types).map(ValueForm::of).toList();
    this.toExternal = Arrays.stream(types).map(Values::toExternal).toList();
    this.timeZone = timeZone;
  }

  @Override
  public List<ColumnType> columns() {
    return columns;
  }

  @Override
  public ColumnLayout layout(int column) {
    return ColumnLayout.of(
        new SparkArrow(timeZone)
            .field(columns.get(column).name(), types[column], true, ValueForm::isOpaque));
  }

  @Override
  public long fingerprint() {
    return IntStream.range(0, types.length)
        .mapToLong(i -> (columns.get(i).name() + " " + types[i].catalogString()).hashCode())
        .reduce(0, SeededHash::of);
  }

  @Override
  public @Nullable Object value(int column, BlockColumn values, int row) {
    return toExternal.get(column).apply(forms.get(column).read(values, row));
  }

  @Override
  public Object listed(Object value) {
    return value instanceof scala.collection.Seq<?> items ? Scala.list(items) : value;
  }

  @Override
  public void locateList(
      int column, BlockColumn values, int row, RowPointer pointer, @Nullable TensorView fill) {
    boolean dense =
        Schemas.isVector(types[column]) && values.child(VECTOR_KIND).data().get(row) == Lists.DENSE;
    if (!dense || !values.child(VECTOR_VALUES).locateList(row, pointer)) {
      pointer.point(
          Lists.read(requireNonNull(forms.get(column).read(values, row)), types[column], fill));
    }
  }
}
