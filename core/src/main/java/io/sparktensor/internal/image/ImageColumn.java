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

  private record Planned(TensorView image, ImagePlan plan) {
    List<Integer> size() {
      return List.of(plan.last().window().height(), plan.last().window().width());
    }
  }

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
    IntFunction<@Nullable Planned> planned =
        row -> {
          try {
            Object value = column.listed(row);
            return value == null && keepsNulls ? null : planned(value, seeds.applyAsLong(row));
          } catch (TensorException e) {
            failures.add(row, Failures.inColumn(column.name(), e));
            return null;
          }
        };
    for (int row = 0; row < column.rows() && requireNonNull(size.get()).isEmpty(); row++) {
      Planned first = planned.apply(row);
      size.updateAndGet(known -> known.isEmpty() && first != null ? first.size() : known);
    }
    List<Integer> known = requireNonNull(size.get());
    int[] shape = program.shape(known.isEmpty() ? List.of(0, 0) : known);
    arena.checkBatchBytes(column.name(), program.dtype(), column.rows(), shape);
    TensorView result = arena.allocate(dtype, Shapes.prepend(column.rows(), shape));
    arena.parallel(
        column.rows(),
        row -> {
          Planned image = planned.apply(row);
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

  private Planned planned(@Nullable Object value, long seed) {
    if (value instanceof byte[] contents) {
      ImageDecoder file = new ImageDecoder(contents, program.mode(), program.upright());
      ImagePlan plan = new ImagePlan(program.moves(), file.height(), file.width(), seed);
      ImagePlan.Stage first = plan.stages.get(0);
      int reduction = first.reduction(program.reducingGap());
      TensorView image = file.pixels(reduction, first.bottom());
      if (reduction > 1) {
        plan.stages.set(0, first.reduced(file.height(), file.width(), image.shape()));
      }
      return upToLast(image, plan);
    }
    if (value == null) {
      throw new TensorException("It is null. Filter such rows out.");
    }
    TensorView view = value instanceof TensorView tensor ? Geometry.image(tensor) : null;
    if (view == null
        || view.dtype() != DType.UINT8
        || view.size() != view.shape()[0] * view.shape()[1] * program.channels()) {
      throw new TensorException(
          "A row is %s. Give image files as binary, or uint8[height,width,%d]; the mode or the mean tells the channels."
              .formatted(
                  view == null ? "a " + value.getClass().getSimpleName() : view,
                  program.channels()));
    }
    return upToLast(view, new ImagePlan(program.moves(), view.shape()[0], view.shape()[1], seed));
  }

  private Planned upToLast(TensorView source, ImagePlan plan) {
    TensorView image = source;
    for (ImagePlan.Stage stage : plan.stages.subList(0, plan.stages.size() - 1)) {
      Box window = stage.window();
      TensorView next =
          TensorView.allocate(DType.UINT8, window.height(), window.width(), program.channels());
      ByteResample.of(image, stage, ImageRows.interleaved(next));
      image = next;
    }
    return new Planned(image, plan);
  }

  private void write(Planned image, TensorView out) {
    ImagePlan plan = image.plan();
    ImageRows rows =
        new ImageRows(out, plan.last().window(), program.channelsLast(), plan.flips, levels);
    ByteResample.of(image.image(), plan.last(), rows);
  }
}
