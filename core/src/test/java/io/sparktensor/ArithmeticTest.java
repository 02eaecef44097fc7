package io.sparktensor;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

class ArithmeticTest {
  @Test
  void promotesAsNumPyDoes() throws IOException {
    List<String> table = Files.readAllLines(Path.of("src/test/resources/promotions.txt"));
    List<DType> dtypes = List.of(DType.values());
    for (DType left : dtypes) {
      List<String> row =
          dtypes.stream()
              .map(right -> Tensor.zeros(left).add(Tensor.zeros(right)).dtype().toString())
              .toList();
      assertThat(String.join(" ", row))
          .as("%s", left)
          .isEqualTo(table.get(1 + dtypes.indexOf(left)));
    }
  }

  @Property(seed = "2", tries = 400)
  void broadcastsEveryPairOfDTypes(
      @ForAll DType leftDType, @ForAll DType rightDType, @ForAll long seed) {
    SplittableRandom random = new SplittableRandom(seed);
    int[] shape = random.ints(random.nextInt(4), 0, 18).toArray();
    Tensor left = RandomTensors.of(leftDType, random, narrowed(shape, random));
    Tensor right = RandomTensors.of(rightDType, random, narrowed(shape, random));
    Tensor sum = left.add(right);
    Tensor product = left.multiply(right);
    for (int i = 0; i < sum.size(); i++) {
      int[] index = RandomTensors.index(i, sum.shape());
      double a = at(left, index);
      double b = at(right, index);
      assertThat(sum.getDouble(index))
          .isEqualTo(sum.dtype() == DType.BOOL ? Math.max(a, b) : a + b);
      assertThat(product.getDouble(index)).isEqualTo(a * b);
    }
  }

  private static int[] narrowed(int[] shape, SplittableRandom random) {
    return Arrays.stream(shape)
        .skip(random.nextInt(3) == 0 ? 1 : 0)
        .map(length -> random.nextInt(3) == 0 ? 1 : length)
        .toArray();
  }

  private static double at(Tensor operand, int[] index) {
    int[] own = operand.shape();
    Arrays.setAll(own, axis -> own[axis] == 1 ? 0 : index[index.length - own.length + axis]);
    return operand.getDouble(own);
  }

  @ParameterizedTest
  @EnumSource(value = DType.class, names = "BOOL", mode = EnumSource.Mode.EXCLUDE)
  void subtractsAndDivides(DType dtype) {
    Tensor left = Tensor.of(new int[] {9, 3}).cast(dtype);
    assertThat(left.subtract(2)).isEqualTo(Tensor.of(new int[] {7, 1}).cast(dtype));
    assertThat(left.divide(Tensor.scalar(dtype, 2)))
        .isEqualTo(
            Tensor.of(new double[] {4.5, 1.5}).cast(dtype.isFloating() ? dtype : DType.FLOAT64));
  }

  @Test
  void plainNumbersFollowNumPy2() {
    Tensor bytes = Tensor.full(DType.UINT8, 200, 2);
    assertThat(bytes.add(100)).isEqualTo(Tensor.full(DType.UINT8, 44, 2));
    assertThat(bytes.multiply(0.5)).isEqualTo(Tensor.full(DType.FLOAT64, 100, 2));
    assertThat(bytes.cast(DType.FLOAT16).multiply(0.5))
        .isEqualTo(Tensor.full(DType.FLOAT16, 100, 2));
    assertThat(Tensor.of(new boolean[] {true}).add(1)).isEqualTo(Tensor.of(new long[] {2}));
    assertThat(Tensor.of(new long[] {1L << 53}).add(1).getLong(0)).isEqualTo((1L << 53) + 1);
    assertThatThrownBy(() -> bytes.add(300)).hasMessageContaining("uint8 cannot hold 300");
    assertThatThrownBy(() -> bytes.add(Tensor.zeros(DType.UINT8, 3)))
        .hasMessageContaining("[2] with [3]");
  }

  @ParameterizedTest
  @EnumSource(names = {"FLOAT16", "BFLOAT16"})
  void halvesRoundTripAndRoundToEven(DType dtype) {
    ByteBuffer bits = ByteBuffer.allocate(1 << 16).order(ByteOrder.LITTLE_ENDIAN);
    int infinity = dtype == DType.FLOAT16 ? 0x7C00 : 0x7F80;
    IntStream.range(0, infinity).forEach(i -> bits.putShort((short) i));
    Tensor all = Tensor.fromBytes(dtype, bits.flip());
    double[] values = all.toDoubleArray();
    assertThat(values).isSorted().doesNotHaveDuplicates();
    assertThat(values[1]).isEqualTo(dtype == DType.FLOAT16 ? 0x1p-24 : 0x1p-133);
    assertThat(values[infinity - 1]).isEqualTo(dtype == DType.FLOAT16 ? 65504 : 0x1.fep127);
    assertThat(Tensor.of(values).cast(dtype)).isEqualTo(all);
    for (int i = 0; i + 1 < infinity; i++) {
      double middle = (values[i] + values[i + 1]) / 2;
      assertThat(
              Tensor.of(new double[] {Math.nextDown(middle), -middle, Math.nextUp(middle)})
                  .cast(dtype)
                  .toDoubleArray())
          .containsExactly(values[i], -values[i + i % 2], values[i + 1]);
    }
    double[] special = {Double.NaN, Double.NEGATIVE_INFINITY, Double.POSITIVE_INFINITY};
    assertThat(Tensor.of(special).cast(dtype).cast(DType.FLOAT64)).isEqualTo(Tensor.of(special));
  }

  @Test
  void castsCutFractionsAndKeepTheEdgesOfEachRange() {
    assertThat(Tensor.of(new double[] {-128.9, -0.5, 127.9}).cast(DType.INT8).toByteArray())
        .containsExactly(-128, 0, 127);
    assertThat(Tensor.of(new double[] {0x1p63}).cast(DType.UINT64))
        .isEqualTo(Tensor.full(DType.UINT64, BigInteger.ONE.shiftLeft(63), 1));
    assertThat(
            Tensor.scalar(DType.UINT64, BigInteger.ONE.shiftLeft(64).subtract(BigInteger.ONE))
                .cast(DType.FLOAT32)
                .getDouble())
        .isEqualTo(0x1p64);
    assertThat(Tensor.of(new float[] {0, -2, Float.NaN}).cast(DType.BOOL).toBooleanArray())
        .containsExactly(false, true, true);
  }

  @ParameterizedTest
  @CsvSource({
    "INT32,256,UINT8",
    "INT8,-1,UINT64",
    "UINT8,128,INT8",
    "UINT64,9223372036854775808,INT64",
    "FLOAT64,9223372036854775808,INT64",
    "FLOAT32,-1,UINT32",
    "FLOAT64,1e39,FLOAT32",
    "INT32,65520,FLOAT16",
    "BFLOAT16,70000,FLOAT16"
  })
  void aCastOutOfRangeIsAnError(DType from, BigDecimal value, DType to) {
    Tensor tensor = Tensor.scalar(from, value);
    assertThatThrownBy(() -> tensor.cast(to))
        .hasMessageContaining("Cannot cast " + from + " to " + to);
  }

  @Test
  void nanIsNoInteger() {
    assertThatThrownBy(() -> Tensor.of(new float[] {Float.NaN}).cast(DType.INT32))
        .hasMessageContaining("NaN");
    assertThatThrownBy(() -> Tensor.scalar(DType.INT32, Double.NaN))
        .hasMessageContaining("int32 cannot hold NaN");
    assertThatThrownBy(() -> Tensor.scalar(DType.INT32, 0.5))
        .hasMessageContaining("int32 cannot hold 0.5");
  }
}
