package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.spark.ml.PreprocessorModel;
import io.sparktensor.spark.ml.TensorOrdinalEncoder;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;

/** Decimals, dates, timestamps, structs and arrays of strings. Python's tests go on to serving. */
class WarehouseTest extends SparkSuite {
  private Dataset<Row> table() {
    return spark()
        .sql(
            """
            SELECT * FROM VALUES
              (0.10BD, date'1969-12-31', timestamp'1969-12-31 23:59:59.5Z', named_struct('age', 20), array('b', 'a')),
              (2.50BD, date'1970-01-03', timestamp'2024-01-01 00:00:01.25Z', named_struct('age', 40), array('c'))
            AS t(price, day, time, user, tags)""")
        .coalesce(1);
  }

  private double[] loaded(String column, DType dtype) {
    Tensor values = tensors(TorchLoader.of(table()).dtype(column, dtype), column).get(0);
    return values.cast(DType.FLOAT64).toDoubleArray();
  }

  @Test
  void aDTypeLoadsThemAsNumbers() {
    assertThat(loaded("price", DType.FLOAT64)).containsExactly(0.1, 2.5);
    assertThat(loaded("day", DType.INT32)).containsExactly(-1, 2);
    assertThat(loaded("time", DType.FLOAT64)).containsExactly(-0.5, 1704067201.25);
    assertThat(loaded("time", DType.INT64)).containsExactly(-1, 1704067201);
    assertThat(loaded("user.age", DType.FLOAT32)).containsExactly(20, 40);
    Dataset<Row> old = spark().sql("SELECT timestamp'0001-01-02 00:00:00Z' AS time");
    assertThat(tensors(TorchLoader.of(old).dtype("time", DType.INT64), "time"))
        .containsExactly(longs(-62135510400L));
    assertRefused(() -> loaded("price", DType.INT64), "\"price\" has 0.1");
    assertRefused(() -> loaded("tags", DType.INT64), "\"tags\" holds no");
  }

  @Test
  void anEncoderTellsItsCategories() {
    PreprocessorModel fitted =
        new TensorOrdinalEncoder().setInputCols("tags").setKeepUnknown(true).fit(table());
    assertThat(fitted.categories("tags")).containsExactly("a", "b", "c");
    assertThat(fitted.cardinality("tags")).isEqualTo(4);
    assertThat(column(fitted.transform(table()), "tags")).containsExactly(longs(1, 0), longs(2));
    assertRefused(() -> fitted.cardinality("day"), "[tags]");
  }
}
