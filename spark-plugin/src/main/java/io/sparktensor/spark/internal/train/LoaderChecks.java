package io.sparktensor.spark.internal.train;

import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.NumberCoercion;
import io.sparktensor.internal.load.ColumnRule;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.SpecInference;
import java.util.List;
import java.util.Set;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.StructType;

/** Checks a loader's options against a DataFrame on the driver, before any task runs. */
public final class LoaderChecks {
  private static final Set<DataType> KEY_TYPES =
      Set.of(
          DataTypes.ByteType,
          DataTypes.ShortType,
          DataTypes.IntegerType,
          DataTypes.LongType,
          DataTypes.StringType,
          DataTypes.BinaryType);

  private LoaderChecks() {}

  private static boolean convertsToNumbers(DataType type) {
    return type instanceof DecimalType
        || List.of(DataTypes.DateType, DataTypes.TimestampType, DataTypes.TimestampNTZType)
            .contains(type);
  }

  /** Refuses options that do not fit, and returns the frame with the hints that they need. */
  static Dataset<Row> prepare(Dataset<Row> frame, LoadOptions options) {
    StructType schema = frame.schema();
    List<ColumnType> columns = Schemas.columns(schema);
    options.check(columns);
    for (ColumnType column : options.transforms.isEmpty() ? columns : List.<ColumnType>of()) {
      if (column.form() == ColumnType.Form.OTHER
          && options.rule(column.name()).dtype() != null
          && !convertsToNumbers(schema.apply(column.name()).dataType())) {
        throw NumberCoercion.refusal(column.name());
      }
    }
    if (options.lanes != null || options.windowBytes != null || options.spanBlocks != null) {
      throw new TensorException(
          "lanes, windowBytes and spanBlocks are for a snapshot, and this is a DataFrame. Remove them.");
    }
    if (options.key != null && !KEY_TYPES.contains(Schemas.field(schema, options.key).dataType())) {
      throw new TensorException(
          "The key column \"%s\" is %s. Use an integer, string or binary column."
              .formatted(
                  options.key, Schemas.field(schema, options.key).dataType().simpleString()));
    }
    if (options.budget != null) {
      options.budget.columnAmong(
          List.of(Schemas.column(Schemas.field(schema, options.budget.column()))));
    }
    Dataset<Row> hinted = frame;
    for (ColumnType column : columns) {
      hinted = hintedForNulls(hinted, column, options.rule(column.name()));
    }
    return hinted;
  }

  /**
   * A batch of nothing but nulls shows no dtype or shape, so a column that allows them needs a
   * hint.
   */
  private static Dataset<Row> hintedForNulls(
      Dataset<Row> frame, ColumnType column, ColumnRule rule) {
    if (!column.isTensor()
        || (rule.fill() == null && rule.padding() == null && rule.form() != ColumnRule.Form.ROWS)) {
      return frame;
    }
    boolean dtypeIsEnough = column.isRagged();
    if (dtypeIsEnough && column.spec().dtype().isPresent()) {
      return frame;
    }
    TensorSpec spec = SpecInference.complete(frame, column.name());
    return SpecInference.withHint(
        frame,
        column.name(),
        dtypeIsEnough ? spec.dtype().map(column.spec()::withDType).orElse(column.spec()) : spec);
  }
}
