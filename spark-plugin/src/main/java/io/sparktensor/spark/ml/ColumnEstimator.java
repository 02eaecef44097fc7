package io.sparktensor.spark.ml;

import io.sparktensor.TensorException;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.spark.internal.ml.StepSchemas;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.StructFields;
import java.util.List;
import java.util.Set;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.apache.spark.ml.param.StringArrayParam;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** A stage that fits each of its input columns separately, all in one pass. */
public abstract class ColumnEstimator<S extends ColumnEstimator<S>> extends TensorEstimator {
  private final StringArrayParam inputCols =
      new StringArrayParam(this, "inputCols", "the columns to read");
  private final StringArrayParam outputCols =
      new StringArrayParam(this, "outputCols", "the results' names");

  ColumnEstimator(String uid) {
    super(uid);
  }

  /** Returns the param that {@link #setInputCols} sets. */
  public StringArrayParam inputCols() {
    return inputCols;
  }

  /** Returns the param that {@link #setOutputCols} sets. */
  public StringArrayParam outputCols() {
    return outputCols;
  }

  /** Sets the columns to read. One may be a struct's field, such as {@code user.age}. */
  @SuppressWarnings("unchecked")
  public S setInputCols(String... names) {
    return (S) set(inputCols, names);
  }

  /** Names the results. By default, each replaces its input. */
  @SuppressWarnings("unchecked")
  public S setOutputCols(String... names) {
    return (S) set(outputCols, names);
  }

  abstract Preprocessor fitSteps(Dataset<Row> data, List<String> inputs, List<String> outputs);

  /** Returns what is known of a result's type before fitting. */
  abstract ColumnType resultType(StructField input, String output);

  @Override
  Preprocessor fitSteps(Dataset<Row> table) {
    Dataset<Row> data = StructFields.added(table, inputs());
    List<String> columns = List.of(data.columns());
    UnaryOperator<List<String>> spelled =
        names -> names.stream().map(name -> Schemas.spelled(name, columns)).toList();
    return fitSteps(data, spelled.apply(inputs()), spelled.apply(outputs()));
  }

  @Override
  public StructType transformSchema(StructType input) {
    StructType schema = input;
    for (int i = 0; i < inputs().size(); i++) {
      // One that is not there may come from a function earlier in the pipeline.
      if (List.of(input.fieldNames()).contains(inputs().get(i))) {
        schema =
            StepSchemas.with(schema, resultType(input.apply(inputs().get(i)), outputs().get(i)));
      }
    }
    return schema;
  }

  private List<String> inputs() {
    return List.of(Stages.required(this, inputCols));
  }

  private List<String> outputs() {
    List<String> outputs =
        List.of(Stages.value(this, outputCols, Stages.required(this, inputCols)));
    boolean overwrites =
        IntStream.range(0, outputs.size()).anyMatch(i -> inputs().lastIndexOf(outputs.get(i)) > i);
    if (outputs.isEmpty()
        || Set.copyOf(outputs).size() != inputs().size()
        || outputs.size() != inputs().size()
        || overwrites) {
      throw new TensorException(
          "The input columns are %s, and the output columns %s. Give each input a name of its own, and not that of another input."
              .formatted(inputs(), outputs));
    }
    return outputs;
  }
}
