package io.sparktensor;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.Stream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import org.junit.jupiter.api.Test;

class RaggedTest {
  private static final Ragged BAGS = Ragged.of(List.of(longs(0, 1), longs(1, 2, 3), longs(1)));

  private static Tensor longs(long... values) {
    return Tensor.of(values);
  }

  @Test
  void hasValuesOffsetsStartsAndShapes() {
    assertThat(BAGS.values()).isEqualTo(longs(0, 1, 1, 2, 3, 1));
    assertThat(BAGS.offsets()).isEqualTo(longs(0, 2, 5, 6));
    assertThat(BAGS.starts()).isEqualTo(longs(0, 2, 5));
    assertThat(BAGS.shapes()).isEqualTo(longs(2, 3, 1).reshape(3, 1));
    assertThat(Ragged.fromOffsets(BAGS.values(), BAGS.offsets())).isEqualTo(BAGS);
    assertThat(BAGS.slice(1, 3).offsets()).isEqualTo(longs(0, 3, 4));
    assertThat(BAGS.withValues(BAGS.values().multiply(2)).get(1)).isEqualTo(longs(2, 4, 6));
    assertThatThrownBy(() -> Ragged.fromOffsets(BAGS.values(), longs(0, 4, 2, 6)))
        .hasMessageContaining("rise from 0 to 6");
  }

  @Test
  void keepsNullsAndMixedRanks() {
    List<Tensor> rows = Arrays.asList(longs(1, 2).reshape(1, 2), null, longs(), longs(7).reshape());
    Ragged ragged = Ragged.of(rows);
    assertThat(ragged.toList()).isEqualTo(rows);
    assertThat(ragged.shapes()).isEqualTo(longs(1, 2, -1, -1, 0, -1, -1, -1).reshape(4, 2));
    assertThatThrownBy(() -> ragged.padded(0)).hasMessageContaining("differ in rank");
    assertThatThrownBy(() -> Ragged.of(List.of(longs(1), Tensor.of(new int[1]))))
        .hasMessageContainingAll("int64", "int32[1]");
  }

  @Test
  void padsLeftOrRightToTheLongestALengthOrAMultiple() {
    Padded right = BAGS.padded(-1);
    assertThat(right.values()).isEqualTo(longs(0, 1, -1, 1, 2, 3, 1, -1, -1).reshape(3, 3));
    assertThat(right.mask())
        .isEqualTo(longs(1, 1, 0, 1, 1, 1, 1, 0, 0).reshape(3, 3).cast(DType.BOOL));
    assertThat(right.lengths()).isEqualTo(longs(2, 3, 1));
    assertThat(BAGS.padded(Padding.with(9).left().toMultipleOf(2)).values().get(0))
        .isEqualTo(longs(9, 9, 0, 1));
    assertThat(BAGS.padded(Padding.with(0).toLength(5)).values().shape()).containsExactly(3, 5);
    assertThatThrownBy(() -> BAGS.padded(Padding.with(0).toLength(2)))
        .hasMessageContainingAll("length 3", "fixed length 2");
    assertThatThrownBy(() -> BAGS.padded(0.5)).hasMessageContaining("int64 cannot hold 0.5");
  }

  @Test
  void theMaskHasOnlyThePaddedAxes() {
    Ragged frames =
        Ragged.of(
            Arrays.asList(
                Tensor.zeros(DType.FLOAT32, 4, 2), null, Tensor.zeros(DType.FLOAT32, 4, 3)));
    Padded padded = frames.padded(Padding.with(0).onAxes(1));
    assertThat(padded.values().shape()).containsExactly(3, 4, 3);
    assertThat(padded.mask())
        .isEqualTo(longs(1, 1, 0, 0, 0, 0, 1, 1, 1).reshape(3, 3).cast(DType.BOOL));
    assertThat(padded.lengths()).isEqualTo(longs(2, 0, 3));
    assertThatThrownBy(() -> frames.padded(Padding.with(0).onAxes(0)))
        .hasMessageContaining("axis 1 has lengths from 2 to 3");
  }

  @Property(seed = "4", tries = 300)
  void paddingPutsEveryElementInItsPlace(
      @ForAll @IntRange(max = 3) int rank, @ForAll boolean left, @ForAll long seed) {
    SplittableRandom random = new SplittableRandom(seed);
    List<Tensor> rows =
        Stream.generate(
                () -> RandomTensors.of(DType.INT16, random, random.ints(rank, 0, 4).toArray()))
            .limit(random.nextInt(1, 5))
            .toList();
    Padded padded = Ragged.of(rows).padded(left ? Padding.with(-1).left() : Padding.with(-1));
    for (int row = 0; row < rows.size(); row++) {
      Tensor inner = padded.values().get(row);
      int[] shape = inner.shape();
      for (int axis = 0; axis < rank; axis++) {
        int length = rows.get(row).shape()[axis];
        inner =
            left
                ? inner.slice(axis, shape[axis] - length, shape[axis])
                : inner.slice(axis, 0, length);
      }
      assertThat(inner).isEqualTo(rows.get(row));
    }
    assertThat(padded.mask()).isEqualTo(padded.values().add(1).cast(DType.BOOL));
    assertThat(Arrays.stream(padded.mask().toIntArray()).sum())
        .isEqualTo(rows.stream().mapToInt(Tensor::size).sum());
  }
}
