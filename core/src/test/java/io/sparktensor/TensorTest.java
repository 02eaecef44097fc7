package io.sparktensor;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.esotericsoftware.kryo.Kryo;
import com.esotericsoftware.kryo.io.Input;
import com.esotericsoftware.kryo.io.Output;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.LongBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

class TensorTest {
  private static final Tensor MATRIX = Tensor.of(new long[] {1, 2, 3, 4, 5, 6}, 2, 3);

  @Test
  void factoriesCopyAndAccessorsReturnCopies() {
    float[] values = {1, 2, 3, 4};
    int[] shape = {2, 2};
    Tensor tensor = Tensor.of(values, shape);
    values[0] = 9;
    shape[0] = 9;
    tensor.toFloatArray()[1] = 9;
    tensor.shape()[1] = 9;
    tensor.toBytes()[3] = 9;
    assertThat(tensor).isEqualTo(Tensor.ofNested(new float[][] {{1, 2}, {3, 4}}));
  }

  @Test
  void everyJavaArrayRoundTrips() {
    assertThat(Tensor.of(new boolean[] {true, false}).toBooleanArray())
        .containsExactly(true, false);
    assertThat(Tensor.of(new byte[] {-1, 2}).toByteArray()).containsExactly(-1, 2);
    assertThat(Tensor.of(new short[] {-300, 2}).toShortArray())
        .containsExactly((short) -300, (short) 2);
    assertThat(Tensor.of(new int[] {-70000, 2}).toIntArray()).containsExactly(-70000, 2);
    assertThat(Tensor.of(new long[] {(1L << 53) + 1}).toLongArray())
        .containsExactly((1L << 53) + 1);
    assertThat(Tensor.of(new double[] {0.1}).toDoubleArray()).containsExactly(0.1);
  }

  @Test
  void buffersAreReadFromTheirPositionAndLeftAlone() {
    FloatBuffer floats =
        ByteBuffer.allocateDirect(12).asFloatBuffer().put(new float[] {1, 2, 3}).position(1);
    assertThat(Tensor.of(floats).toFloatArray()).containsExactly(2, 3);
    assertThat(floats.position()).isEqualTo(1);
    assertThat(Tensor.of(LongBuffer.wrap(new long[] {1, 2, 3, 4, 5, 6}), -1, 3)).isEqualTo(MATRIX);
    assertThat(Tensor.fromBytes(DType.UINT16, ByteBuffer.wrap(new byte[] {1, 2})).getLong(0))
        .isEqualTo(0x201);
    assertThat(Tensor.fromBytes(DType.BOOL, new byte[] {0, 7}))
        .isEqualTo(Tensor.of(new boolean[] {false, true}));

    ByteBuffer target = ByteBuffer.allocate(3).put((byte) 9);
    Tensor.of(new byte[] {1, 2}).copyTo(target);
    assertThat(target.position()).isEqualTo(3);
    assertThat(target.flip()).isEqualTo(ByteBuffer.wrap(new byte[] {9, 1, 2}));
  }

  @Test
  void hasRankZeroAndEmptyAxes() {
    Tensor scalar = Tensor.scalar(DType.FLOAT32, 1.5);
    assertThat(scalar.shape()).isEmpty();
    assertThat(scalar.getDouble()).isEqualTo(1.5);
    assertThat(scalar.reshape(1).reshape()).isEqualTo(scalar);
    Tensor empty = Tensor.zeros(DType.INT32, 2, 0, 3);
    assertThat(empty.get(1).shape()).containsExactly(0, 3);
    assertThat(empty.add(1).shape()).containsExactly(2, 0, 3);
    assertThat(empty).isNotEqualTo(Tensor.zeros(DType.INT32, 0, 2, 3));
  }

  @Test
  void slicesOnAnyAxis() {
    assertThat(MATRIX.get(1).toLongArray()).containsExactly(4, 5, 6);
    assertThat(MATRIX.slice(1, 2)).isEqualTo(Tensor.of(new long[] {4, 5, 6}, 1, 3));
    Tensor columns = MATRIX.slice(1, 1, 3);
    assertThat(columns).isEqualTo(Tensor.of(new long[] {2, 3, 5, 6}, 2, 2));
    assertThat(columns.getLong(1, 0)).isEqualTo(5);
    assertThat(columns.reshape(-1).toLongArray()).containsExactly(2, 3, 5, 6);
    assertThat(columns.slice(1, 1, 2).add(1).toLongArray()).containsExactly(4, 7);
    assertThat(MATRIX.slice(2, 2).shape()).containsExactly(0, 3);
  }

  @Test
  void equalityIsByDTypeShapeAndBits() {
    assertThat(MATRIX.slice(1, 0, 2)).hasSameHashCodeAs(Tensor.of(new long[] {1, 2, 4, 5}, 2, 2));
    assertThat(MATRIX).isNotEqualTo(MATRIX.reshape(3, 2)).isNotEqualTo(MATRIX.cast(DType.UINT64));
    assertThat(Tensor.of(new float[] {Float.NaN})).isEqualTo(Tensor.of(new float[] {Float.NaN}));
    assertThat(Tensor.of(new float[] {0f})).isNotEqualTo(Tensor.of(new float[] {-0f}));
  }

  @Test
  void printsOneShortLine() {
    assertThat(MATRIX).hasToString("int64[2,3] [[1, 2, 3], [4, 5, 6]]");
    assertThat(Tensor.scalar(DType.UINT64, new BigInteger("18446744073709551615")))
        .hasToString("uint64[] 18446744073709551615");
    assertThat(Tensor.of(IntStream.range(0, 100).toArray()))
        .hasToString("int32[100] [0, 1, ..., 98, 99]");
    assertThat(Tensor.zeros(DType.BOOL, 0, 2)).hasToString("bool[0,2] []");
    assertThat(Tensor.zeros(DType.FLOAT32, 5, 5, 5, 5, 5, 5, 5).toString()).hasSizeLessThan(250);
  }

  @Test
  void refusesWithTheValuesAndARemedy() {
    assertThatThrownBy(() -> Tensor.of(new int[5], 2, 3))
        .hasMessageContainingAll("5 elements", "[2,3]");
    assertThatThrownBy(() -> MATRIX.reshape(-1, -1)).isInstanceOf(TensorException.class);
    assertThatThrownBy(() -> MATRIX.getLong(2, 0)).hasMessageContainingAll("[2, 0]", "int64[2,3]");
    assertThatThrownBy(() -> MATRIX.slice(1, 2, 4)).hasMessageContaining("int64[2,3]");
    assertThatThrownBy(MATRIX::toFloatArray).hasMessageContaining("cast(DType.FLOAT32)");
    assertThatThrownBy(() -> Tensor.ofNested(new int[][] {{1}, {1, 2}}))
        .hasMessageContaining("not rectangular");
    assertThatThrownBy(() -> Tensor.zeros(DType.FLOAT32, 65536, 65536))
        .hasMessageContaining("2 GiB");
    assertThatThrownBy(() -> Tensor.zeros(DType.BOOL, new int[33]))
        .hasMessageContaining("at most 32");
    assertThatThrownBy(() -> Tensor.stack(List.of(MATRIX, MATRIX.get(0))))
        .hasMessageContainingAll("int64[2,3]", "int64[3]");
  }

  @Property(seed = "1", tries = 200)
  void survivesJavaAndKryoSerialization(@ForAll DType dtype, @ForAll long seed) throws Exception {
    Tensor whole = RandomTensors.any(dtype, new SplittableRandom(seed));
    Tensor tensor =
        whole.rank() > 0 && whole.size() > 0 ? whole.slice(whole.rank() - 1, 0, 1) : whole;
    List<Object> values = new ArrayList<>(List.of(tensor, Ragged.of(List.of(tensor, whole))));

    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
      out.writeObject(values);
    }
    assertThat(new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray())).readObject())
        .isEqualTo(values);

    Output out = new Output(64, -1);
    new Kryo().writeClassAndObject(out, values);
    assertThat(new Kryo().readClassAndObject(new Input(out.toBytes()))).isEqualTo(values);
  }
}
