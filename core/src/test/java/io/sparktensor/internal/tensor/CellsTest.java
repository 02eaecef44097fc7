package io.sparktensor.internal.tensor;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.RandomTensors;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import java.math.BigDecimal;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.Stream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvFileSource;
import org.junit.jupiter.params.provider.CsvSource;

class CellsTest {
  @ParameterizedTest
  @CsvFileSource(resources = "/golden-cells.txt", delimiter = ';')
  void matchesTheGoldenBytes(String dtypeName, String shape, String values, String hex) {
    DType dtype = DType.parse(dtypeName);
    List<Tensor> elements =
        split(values).map(value -> Tensor.scalar(dtype, new BigDecimal(value))).toList();
    int[] dims = split(shape).mapToInt(Integer::parseInt).toArray();
    Tensor tensor =
        elements.isEmpty() ? Tensor.zeros(dtype, dims) : Tensor.stack(elements).reshape(dims);

    assertThat(HexFormat.of().formatHex(Cells.encode(Internals.view(tensor)))).isEqualTo(hex);
    assertThat(Internals.tensor(Cells.decode(HexFormat.of().parseHex(hex)))).isEqualTo(tensor);
  }

  private static Stream<String> split(String list) {
    return list == null ? Stream.empty() : Arrays.stream(list.split(",", -1));
  }

  @Test
  void aReshapedCellGetsItsOwnHeader() {
    Tensor reshaped = Tensor.of(new int[6], 2, 3).reshape(3, 2);
    assertThat(Cells.decode(Cells.encode(Internals.view(reshaped))).shape()).containsExactly(3, 2);
  }

  @ParameterizedTest
  @CsvSource({
    "'',tensor header",
    "ffd8ffe0,tensor header",
    "d4020b00,version 2",
    "d4010d00,dtype code 13",
    "d4010b02ff,2 axes",
    "d4010b01ffffffff,length -1",
    "d4010b01ffffff7f,impossible length",
    "d4010b0102000000aabbccdd,needs 8 bytes"
  })
  void aDamagedCellSaysWhatIsWrong(String hex, String problem) {
    assertThatThrownBy(() -> Cells.decode(HexFormat.of().parseHex(hex)))
        .isInstanceOf(TensorException.class)
        .hasMessageContaining(problem);
  }

  @Property(seed = "3", tries = 3000)
  void aMutatedCellIsRefusedOrIsAnotherValidCell(@ForAll DType dtype, @ForAll long seed) {
    SplittableRandom random = new SplittableRandom(seed);
    byte[] original = Cells.encode(Internals.view(RandomTensors.any(dtype, random)));
    byte[] cell =
        Arrays.copyOf(
            original, original.length + (random.nextInt(4) == 0 ? random.nextInt(-3, 4) : 0));
    cell[random.nextInt(Math.min(cell.length, 16))] = (byte) random.nextInt();
    TensorView view;
    try {
      view = Cells.decode(cell);
    } catch (TensorException refusal) {
      assertThat(refusal).hasMessageContaining("tensor cell");
      return;
    }
    assertThat(Cells.encode(view.copy())).isEqualTo(cell);
  }
}
