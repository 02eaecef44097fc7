package io.sparktensor.internal.tensor;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** An elementwise statistic over many tensors of one dtype and shape, which can be merged. */
public final class ElementStatistic {
  public enum Statistic {
    SUM,
    MEAN,
    /** The population variance, as NumPy's {@code var} gives by default. */
    VARIANCE,
    MIN,
    MAX;

    /** Returns whether the result has the rows' dtype. Otherwise it is float64. */
    public boolean keepsDType() {
      return this == MIN || this == MAX;
    }
  }

  private final Statistic statistic;
  private long count;
  private DType dtype = DType.BOOL;
  private int[] shape = {};

  /** For MIN and MAX, in the tensors' own dtype, so that they are exact. */
  private @Nullable TensorView extreme;

  /** The sums or, for the variance, the means. */
  private double[] first = {};

  /** For the variance, the squared distances from the means. Summing squares would cancel. */
  private double[] spread = {};

  public ElementStatistic(Statistic statistic) {
    this.statistic = statistic;
  }

  public ElementStatistic add(TensorView row) {
    ElementStatistic one = new ElementStatistic(statistic);
    one.count = 1;
    one.dtype = row.dtype();
    one.shape = row.shape();
    if (statistic.keepsDType()) {
      one.extreme = row;
    } else {
      one.first = JavaArrays.toDoubles(row);
      one.spread = new double[statistic == Statistic.VARIANCE ? row.size() : 0];
    }
    return merge(one);
  }

  /** Returns the statistic over the rows of both. It reuses, and changes, one of the two. */
  public ElementStatistic merge(ElementStatistic other) {
    if (count == 0 || other.count == 0) {
      return count == 0 ? other : this;
    }
    if (dtype != other.dtype || !Arrays.equals(shape, other.shape)) {
      throw new TensorException(
          "Cannot aggregate %s%s with %s%s. Give the rows of a group one dtype and shape, or group by tensor_shape too."
              .formatted(dtype, Shapes.format(shape), other.dtype, Shapes.format(other.shape)));
    }
    if (extreme != null) {
      extreme =
          (statistic == Statistic.MIN ? MinMax.MIN : MinMax.MAX)
              .between(extreme, requireNonNull(other.extreme));
    }
    double share = (double) other.count / (count + other.count);
    for (int i = 0; i < first.length; i++) {
      if (statistic == Statistic.VARIANCE) {
        double distance = other.first[i] - first[i];
        first[i] += distance * share;
        spread[i] += other.spread[i] + distance * distance * share * (double) count;
      } else {
        first[i] += other.first[i];
      }
    }
    count += other.count;
    return this;
  }

  /** Returns null for no rows. */
  public @Nullable TensorView result() {
    if (count == 0 || extreme != null) {
      return extreme;
    }
    double divisor = statistic == Statistic.SUM ? 1 : (double) count;
    double[] values =
        Arrays.stream(statistic == Statistic.VARIANCE ? spread : first)
            .map(value -> value / divisor)
            .toArray();
    return JavaArrays.of(values).reshape(shape);
  }

  /** Returns bytes for {@link #fromBytes} in the same release. */
  public byte[] toBytes() {
    TensorView values =
        extreme != null
            ? extreme
            : JavaArrays.of(first).reshape(count == 0 ? new int[] {0} : shape);
    byte[] cell = Cells.encode(values);
    ByteBuffer out =
        ByteBuffer.allocate(
            Long.BYTES + 2 * Integer.BYTES + cell.length + spread.length * Double.BYTES);
    out.putLong(count).putInt(Cells.codeOf(dtype)).putInt(cell.length).put(cell);
    out.asDoubleBuffer().put(spread);
    return out.array();
  }

  public static ElementStatistic fromBytes(Statistic statistic, byte[] bytes) {
    ByteBuffer in = ByteBuffer.wrap(bytes);
    ElementStatistic summary = new ElementStatistic(statistic);
    summary.count = in.getLong();
    summary.dtype = Cells.dtypeOf(in.getInt());
    byte[] cell = new byte[in.getInt()];
    in.get(cell);
    TensorView values = Cells.decode(cell);
    summary.shape = values.shape();
    if (!statistic.keepsDType()) {
      summary.first = JavaArrays.toDoubles(values);
    } else if (summary.count > 0) {
      summary.extreme = values;
    }
    summary.spread = new double[in.remaining() / Double.BYTES];
    in.asDoubleBuffer().get(summary.spread);
    return summary;
  }
}
