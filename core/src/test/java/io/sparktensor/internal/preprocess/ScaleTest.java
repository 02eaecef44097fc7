package io.sparktensor.internal.preprocess;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Compares the kernel, bit for bit, with the formula applied to one element at a time. */
class ScaleTest {
  private static final List<DType> RESULTS =
      List.of(DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32, DType.FLOAT64);

  private final Random random = new Random(0);

  private Scale step(DType result, StatisticLayout layout) {
    return new Scale(
        "x",
        "z",
        result,
        layout,
        random.doubles(layout.size(), 0, 100).boxed().toList(),
        random.doubles(layout.size(), 0.1, 9).boxed().toList());
  }

  private static Scale step(double shift, double scale) {
    return new Scale(
        "x", "z", DType.FLOAT32, StatisticLayout.SCALAR, List.of(shift), List.of(scale));
  }

  private Tensor noise(DType dtype, int... shape) {
    int size = Arrays.stream(shape).reduce(1, Math::multiplyExact);
    return Tensor.of(random.doubles(size, 0, 100).toArray(), shape).cast(dtype);
  }

  private static Batch run(Scale step, Batch batch) {
    return Internals.batch(step.apply(Internals.columns(batch)));
  }

  private static Tensor expected(Scale step, Tensor values, int run) {
    double[] all = values.cast(DType.FLOAT64).toDoubleArray();
    for (int at = 0; at < all.length; at++) {
      int i = at / run % step.shift().size();
      all[at] = (all[at] - step.shift().get(i)) / step.scale().get(i);
    }
    return Tensor.of(all, values.shape()).cast(step.dtype());
  }

  private void check(Tensor rows, DType result, StatisticLayout layout, int run) {
    Scale step = step(result, layout);
    assertThat(run(step, Batch.of("x", rows)).tensor("z"))
        .as("%s to %s by %s", rows.dtype(), result, layout)
        .isEqualTo(expected(step, rows, run));
  }

  @ParameterizedTest
  @EnumSource
  void everyLayoutRoundsOnce(DType dtype) {
    Tensor small = noise(dtype, 50, 3, 5, 7);
    Tensor large = noise(dtype, 2, 3, 401, 3);
    for (DType result : RESULTS) {
      check(noise(dtype, 1500), result, StatisticLayout.SCALAR, 1);
      check(small, result, StatisticLayout.SCALAR, 1);
      check(small, result, new StatisticLayout(null, List.of(3, 5, 7)), 1);
      check(small, result, new StatisticLayout(-1, List.of(7)), 1);
      check(small, result, new StatisticLayout(1, List.of(5)), 7);
      check(large, result, new StatisticLayout(null, List.of(3, 401, 3)), 1);
      check(large, result, new StatisticLayout(0, List.of(3)), 1203);
      check(large, result, new StatisticLayout(1, List.of(401)), 3);
    }
  }

  @Test
  void raggedRowsKeepTheirShapesAndNulls() {
    Scale step = step(DType.FLOAT32, new StatisticLayout(0, List.of(3)));
    List<@Nullable Tensor> rows = new ArrayList<>();
    List<@Nullable Tensor> scaled = new ArrayList<>();
    for (int length : new int[] {-1, 4, 4, 700, -1, -1, 0, 1, 4}) {
      Tensor row = length < 0 ? null : noise(DType.FLOAT32, 3, length);
      rows.add(row);
      scaled.add(row == null ? null : expected(step, row, length));
    }
    assertThat(run(step, Batch.empty().with("x", rows)).tensors("z")).isEqualTo(scaled);
    rows.add(noise(DType.FLOAT32, 4, 3));
    assertRefused(() -> run(step, Batch.empty().with("x", rows)), "\"x\"", "3 channels");
  }

  @Test
  void aLargeMeanLosesNoPrecision() {
    Tensor rows = Tensor.of(new double[] {1e9 - 0.25, 1e9 + 0.75}, 2, 1);
    assertThat(run(step(1e9 + 0.25, 0.5), Batch.of("x", rows)).tensor("z").toFloatArray())
        .containsExactly(-1, 1);
    Tensor floats = Tensor.of(new float[] {1e9f, 1e9f + 64}, 2, 1);
    assertThat(run(step(1e9 + 16, 32), Batch.of("x", floats)).tensor("z").toFloatArray())
        .containsExactly(-0.5f, 1.5f);
  }

  @Test
  void aNoisyConstantBecomesZeroAndOtherValuesAreShifted() {
    Tensor rows = Tensor.of(new float[] {0.1f, Math.nextUp(0.1f), 1.1f}, 3, 1);
    Batch scaled = run(step(0.1, Scale.NOISY_CONSTANT), Batch.of("x", rows));
    assertThat(scaled.tensor("z").toFloatArray()).containsExactly(0, 0, 1);
  }

  @Test
  void anOverflowIsRefusedButAnInfinityAndANanPass() {
    float[] values = new float[3000];
    values[5] = Float.NaN;
    values[6] = Float.NEGATIVE_INFINITY;
    Tensor rows = Tensor.of(values, 3000, 1);
    assertThat(run(step(0, 0.5), Batch.of("x", rows)).tensor("z")).isEqualTo(rows);
    // In the same place of its chunk as the NaN.
    values[5 + 1024] = Float.MAX_VALUE;
    Batch overflowing = Batch.of("x", Tensor.of(values, 3000, 1));
    assertRefused(() -> run(step(0, 0.5), overflowing), "float32", "outside its range");
    Batch alone = Batch.of("x", Tensor.of(new float[] {-Float.MAX_VALUE}, 1, 1));
    assertRefused(() -> run(step(0, 0.5), alone), "float32", "outside its range");
  }
}
