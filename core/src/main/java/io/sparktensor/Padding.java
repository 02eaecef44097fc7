package io.sparktensor;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import io.sparktensor.internal.Checks;
import java.io.Serial;
import java.io.Serializable;
import java.util.Arrays;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** Says how to pad rows of different shapes into one tensor. Each method returns a changed copy. */
@DefaultSerializer(JavaSerializer.class)
public final class Padding implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  private static final int LONGEST = -1;

  private final Number fill;
  private final int @Nullable [] axes;
  private final boolean left;
  private final int length;
  private final int multiple;

  private Padding(Number fill, int @Nullable [] axes, boolean left, int length, int multiple) {
    this.fill = fill;
    this.axes = axes;
    this.left = left;
    this.length = length;
    this.multiple = multiple;
  }

  /** Pads every axis at its end, to the longest row of the batch. */
  public static Padding with(Number fill) {
    return new Padding(fill, null, false, LONGEST, 1);
  }

  /**
   * Pads only these axes of a row, counted from 0. The others must agree, and the mask omits them.
   */
  public Padding onAxes(int... axes) {
    int[] sorted = Arrays.stream(axes).sorted().distinct().toArray();
    Checks.atLeast("The number of padded axes", sorted.length, 1);
    Checks.atLeast("A padded axis", sorted[0], 0);
    return new Padding(fill, sorted, left, length, multiple);
  }

  /** Puts the fill before the values. */
  public Padding left() {
    return new Padding(fill, axes, true, length, multiple);
  }

  /** Pads to a fixed length. A longer row is an error. */
  public Padding toLength(int length) {
    return new Padding(fill, axes, left, Checks.atLeast("The padded length", length, 0), 1);
  }

  /** Pads to the longest row, rounded up to a multiple. */
  public Padding toMultipleOf(int multiple) {
    return new Padding(fill, axes, left, LONGEST, Checks.atLeast("The multiple", multiple, 1));
  }

  /** Returns the value that padding is filled with. */
  public Number fill() {
    return fill;
  }

  /** Returns the padded axes in ascending order, or nothing if all are. */
  public Optional<int[]> axes() {
    return Optional.ofNullable(axes).map(int[]::clone);
  }

  /** Returns whether the fill comes before the values. */
  public boolean isLeft() {
    return left;
  }

  /** Returns the length of a padded axis in a batch whose longest row has {@code longest}. */
  public int lengthFor(int longest) {
    return length == LONGEST ? Math.addExact(longest, Math.floorMod(-longest, multiple)) : length;
  }
}
