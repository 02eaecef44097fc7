package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.Tensors;
import io.sparktensor.testing.Python;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.assertj.core.api.SoftAssertions;
import org.junit.jupiter.api.Test;

/** Seeded random calls of the SQL functions, against what NumPy itself computes. */
class NumPyOracleTest extends SparkSuite {

  @Test
  void theFunctionsAgreeWithNumPy() throws Exception {
    String output = Python.run("numpy_cases.py");
    Map<Boolean, List<String[]>> refused =
        output
            .lines()
            .map(line -> line.split("\t", -1))
            .collect(Collectors.partitioningBy(each -> each[1].equals("error")));
    assertThat(refused.get(false)).hasSizeGreaterThan(800);

    SoftAssertions.assertSoftly(
        softly -> {
          List<String[]> cases = refused.get(false);
          for (int from = 0; from < cases.size(); from += 10) {
            List<String[]> some = cases.subList(from, Math.min(from + 10, cases.size()));
            softly.check(() -> check(some));
          }
          refused
              .get(true)
              .forEach(
                  each ->
                      softly.check(
                          () ->
                              assertRefused(
                                  () -> {
                                    throw new AssertionError(
                                        each[0]
                                            + " gave "
                                            + spark().sql("SELECT " + each[0]).first());
                                  },
                                  each[0].substring(0, each[0].indexOf('(')))));
        });
  }

  private void check(List<String[]> cases) {
    Dataset<Row> results =
        spark()
            .sql(
                IntStream.range(0, cases.size())
                    .mapToObj(i -> cases.get(i)[0] + " AS c" + i)
                    .collect(Collectors.joining(", ", "SELECT ", "")));
    Row row = results.first();
    for (int i = 0; i < cases.size(); i++) {
      String call = cases.get(i)[0];
      String[] expected = cases.get(i)[1].split(";", -1);
      if (expected[0].equals("null")) {
        assertThat(row.get(i)).as(call).isNull();
        continue;
      }
      if (expected[0].equals("plain")) {
        double value =
            row.get(i) instanceof Boolean flag
                ? (flag ? 1 : 0)
                : ((Number) row.get(i)).doubleValue();
        // NumPy rounds the mean and norm of narrow floats, and ours are doubles.
        assertClose(
            call,
            value,
            Double.parseDouble(expected[1].replace("nan", "NaN").replace("inf", "Infinity")),
            call.contains("float16") ? 2e-3 : 1e-6);
        continue;
      }
      int[] shape =
          Arrays.stream(expected[1].split(",", -1))
              .filter(dim -> !dim.isEmpty())
              .mapToInt(Integer::parseInt)
              .toArray();
      Tensor numpy =
          Tensor.fromBytes(DType.parse(expected[0]), HexFormat.of().parseHex(expected[2]))
              .reshape(shape);
      Tensor ours = row.getAs(i);
      assertThat(Tensors.describe(results.schema()).get("c" + i))
          .as("the hint of " + call)
          .isEqualTo(TensorSpec.fixed(numpy.dtype(), shape));
      if (!numpy.dtype().isFloating()
          || ours.dtype() != numpy.dtype()
          || !Arrays.equals(ours.shape(), shape)) {
        assertThat(ours).as(call).isEqualTo(numpy);
        continue;
      }
      double[] wanted = numpy.toDoubleArray();
      double[] got = ours.toDoubleArray();
      for (int at = 0; at < wanted.length; at++) {
        assertClose(
            call,
            got[at],
            wanted[at],
            switch (numpy.dtype()) {
              case FLOAT16 -> 2e-3;
              case FLOAT32 -> 1e-6;
              default -> 1e-14;
            });
      }
    }
  }

  private static void assertClose(String call, double value, double expected, double relative) {
    boolean close =
        Double.isFinite(expected)
            ? Math.abs(value - expected) <= relative * Math.abs(expected) + 1e-15
            : Double.compare(value, expected) == 0;
    assertThat(close).as("%s gave %s, and NumPy %s", call, value, expected).isTrue();
  }
}
