package io.sparktensor.internal.image;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.BadRows;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import java.util.function.IntFunction;
import java.util.function.IntToLongFunction;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Runs image steps on a column's rows, in parallel, and writes straight into a batch's memory. */
public final class ImageColumn {
  private final ImageProgram program;
  private final DType dtype;

  /** For each channel and level, the bits of its float. */
  private final int[][] levels;

  /** The height and width of every result. If the steps do not fix it, the first image does. */
  private final AtomicReference<List<Integer>> size;

  /** {@code raw} images stay uint8, for a GPU to normalize. */
  public ImageColumn(ImageProgram program, boolean raw) {
    this.program = program;
    this.dtype = raw ? DType.UINT8 : program.dtype();
    this.size = new AtomicReference<>(program.size());
    this.levels = new int[dtype.isFloating() ? program.channels() : 0][256];
    for (int channel = 0; channel < levels.length; channel++) {
      float[] floats = new float[256];
      for (int level = 0; level < floats.length; level++) {
        floats[level] = (float) program.normalized(channel, level);
      }
      ByteBuffer bits = Cast.of(JavaArrays.of(floats), dtype).bytes();
      Arrays.setAll(
          levels[channel],
          level -> dtype == DType.FLOAT32 ? bits.getInt(4 * level) : bits.getShort(2 * level));
    }
  }

  /**
   * Returns the images under a new name. A refusal of some rows has {@link BadRows} as its cause.
   *
   * @param seeds gives the random seed of each row
   * @param keepsNulls whether a null row stays null, and is not refused
   */
  public Column apply(
      Column column, String name, IntToLongFunction seeds, boolean keepsNulls, BatchArena arena) {
    BadRows.Found failures = new BadRows.Found();
    boolean[] present = new boolean[column.rows()];
    IntFunction<@Nullable PlannedImage> planned =
        row -> {
          Consumer<RuntimeException> failed =
              failure ->
                  failures.add(
                      row,
                      failure instanceof TensorException refusal
                          ? Failures.inColumn(column.name(), refusal)
                          : failure);
          Object value;
          try {
            value = column.listed(row);
          } catch (TensorException e) {
            failed.accept(e);
            return null;
          }
          try {
            return value == null && keepsNulls
                ? null
                : PlannedImage.of(program, value, seeds.applyAsLong(row), failed);
          } catch (TensorException e) {
            throw Failures.inColumn(column.name(), e);
          }
        };
    for (int row = 0; row < column.rows() && requireNonNull(size.get()).isEmpty(); row++) {
      PlannedImage first = planned.apply(row);
      size.updateAndGet(known -> known.isEmpty() && first != null ? first.size() : known);
    }
    List<Integer> known = requireNonNull(size.get());
    int[] shape = program.shape(known.isEmpty() ? List.of(0, 0) : known);
    arena.checkBatchBytes(column.name(), program.dtype(), column.rows(), shape);
    TensorView result = arena.allocate(dtype, Shapes.prepend(column.rows(), shape));
    arena.parallel(
        column.rows(),
        row -> {
          PlannedImage image = planned.apply(row);
          present[row] = image != null;
          TensorView out = result.at(row);
          if (image == null) {
            out.bytes().put(new byte[out.byteSize()]);
          } else if (image.size().equals(known)) {
            write(image, out);
          } else {
            throw new TensorException(
                "Column \"%s\" has images of %s and of %s. End its steps with a crop, or a resize to a height and a width."
                    .formatted(column.name(), known, image.size()));
          }
        });
    failures.throwIfAny();
    boolean all = IntStream.range(0, present.length).allMatch(row -> present[row]);
    return Column.ofStacked(name, result, all ? null : present, false);
  }

  private void write(PlannedImage image, TensorView out) {
    ImagePlan plan = image.plan();
    ImageRows rows =
        new ImageRows(out, plan.last().window(), program.channelsLast(), plan.flips, levels);
    ByteResample.of(image.image(), plan.last(), rows);
  }
}
