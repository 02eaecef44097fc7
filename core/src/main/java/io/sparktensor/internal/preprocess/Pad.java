package io.sparktensor.internal.preprocess;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.Padding;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.PaddedRows;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.TensorView;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * A model's last step: it pads rows for the network, and adds their masks.
 *
 * @param cuts the axes of outputs that are as long as a padded one, and are cut back for each row
 * @param byLength whether padding would change the answers, so that only rows of one padded length
 *     may run together
 */
public record Pad(List<Padded> columns, List<Cut> cuts, boolean byLength)
    implements PreprocessingStep {
  public static final Pad NONE = new Pad(List.of(), List.of(), false);

  /**
   * One column, and how it is padded.
   *
   * @param axes those of a row; none for all
   * @param length -1 for that of the longest row, rounded up to {@code multiple}
   * @param mask the name of its mask's column; empty for none
   */
  public record Padded(
      String column,
      Number fill,
      List<Integer> axes,
      boolean left,
      int length,
      int multiple,
      String mask,
      DType maskDtype)
      implements Serializable {
    public static Padded of(String column, Padding padding, String mask) {
      boolean fixed = padding.lengthFor(0) == padding.lengthFor(1);
      return new Padded(
          column,
          padding.fill(),
          Arrays.stream(padding.axes().orElse(new int[0])).boxed().toList(),
          padding.isLeft(),
          fixed ? padding.lengthFor(0) : -1,
          fixed ? 1 : padding.lengthFor(1),
          mask,
          DType.INT64);
    }

    public Padding padding() {
      Padding padding = left ? Padding.with(fill).left() : Padding.with(fill);
      padding = length < 0 ? padding.toMultipleOf(multiple) : padding.toLength(length);
      return axes.isEmpty() ? padding : padding.onAxes(axes.stream().mapToInt(n -> n).toArray());
    }

    public boolean pads(int axis) {
      return axes.isEmpty() || axes.contains(axis);
    }

    public Padded toLength(int fixed) {
      return new Padded(column, fill, axes, left, fixed, 1, mask, maskDtype);
    }
  }

  /** Says that an axis of an output's rows is as long as an axis of a padded column's rows. */
  public record Cut(String output, int outputAxis, String column, int axis)
      implements Serializable {}

  /** Returns the last step if it is a Pad, or else {@link #NONE}. */
  public static Pad endOf(List<PreprocessingStep> steps) {
    return !steps.isEmpty() && steps.get(steps.size() - 1) instanceof Pad pad ? pad : NONE;
  }

  public static List<PreprocessingStep> before(List<PreprocessingStep> steps) {
    return steps.stream().filter(step -> !(step instanceof Pad)).toList();
  }

  /** Returns the column that a feature is made from. */
  public String source(String feature) {
    Padded padded = of(feature);
    return padded == null ? feature : padded.column;
  }

  /** Returns null unless the name is that of a padded column, or of its mask. */
  public @Nullable Padded of(String name) {
    return columns.stream()
        .filter(each -> each.column.equals(name) || each.mask.equals(name))
        .findFirst()
        .orElse(null);
  }

  @Override
  public BatchColumns apply(BatchColumns batch) {
    BatchColumns result = batch;
    for (Padded each : columns) {
      PaddedRows rows = batch.column(each.column).pad(each.padding(), null);
      result = result.with(Column.ofStacked(each.column, rows.values(), null, false));
      if (!each.mask.isEmpty()) {
        result =
            result.with(
                Column.ofStacked(each.mask, Cast.of(rows.mask(), each.maskDtype), null, false));
      }
    }
    return result;
  }

  /** Groups the rows' indices by their padded lengths. */
  public Collection<List<Integer>> groups(BatchColumns unpadded) {
    Map<List<Integer>, List<Integer>> groups = new LinkedHashMap<>();
    for (int row = 0; row < unpadded.rows(); row++) {
      List<Integer> lengths = new ArrayList<>();
      for (Padded each : columns) {
        int[] shape = unpadded.column(each.column).view(row).shape();
        IntStream.range(0, shape.length)
            .filter(each::pads)
            .forEach(axis -> lengths.add(each.padding().lengthFor(shape[axis])));
      }
      groups.computeIfAbsent(lengths, unused -> new ArrayList<>()).add(row);
    }
    return groups.values();
  }

  /** Returns how many positions each row has along the padded axes, if it is padded alone. */
  public long[] sizes(BatchColumns unpadded) {
    long[] sizes = new long[unpadded.rows()];
    for (Padded each : columns) {
      Column column = unpadded.column(each.column);
      Padding padding = each.padding();
      for (int row = 0; row < sizes.length; row++) {
        int[] shape = column.view(row).shape();
        long size = 1;
        for (int axis = 0; axis < shape.length; axis++) {
          size *= each.pads(axis) ? padding.lengthFor(shape[axis]) : 1;
        }
        sizes[row] += size;
      }
    }
    return sizes;
  }

  /** Returns an output's rows, each cut back to its length before padding. */
  public List<TensorView> rowsOf(String output, TensorView stacked, BatchColumns unpadded) {
    List<TensorView> rows = new ArrayList<>();
    IntStream.range(0, stacked.shape()[0]).forEach(row -> rows.add(stacked.at(row)));
    for (Cut cut : cuts.stream().filter(each -> each.output.equals(output)).toList()) {
      Padded padded = requireNonNull(of(cut.column));
      Column column = unpadded.column(cut.column);
      int[] own =
          IntStream.range(0, rows.size()).map(row -> column.view(row).shape()[cut.axis]).toArray();
      int all = stacked.shape()[cut.outputAxis + 1];
      if (all != padded.padding().lengthFor(Arrays.stream(own).max().orElse(0))) {
        throw new IllegalStateException(
            "The network gave %s for \"%s\", which was as long as \"%s\" in the example. Save it with rows of more lengths."
                .formatted(stacked, output, cut.column));
      }
      for (int row = 0; row < own.length; row++) {
        int start = padded.left ? all - own[row] : 0;
        rows.set(row, rows.get(row).slice(cut.outputAxis, start, start + own[row]));
      }
    }
    return rows;
  }
}
