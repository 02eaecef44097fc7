package io.sparktensor.internal.image;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.tensor.TensorView;
import java.util.List;
import java.util.SplittableRandom;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** One row after all of its steps but the last stage of its plan, which writes into the batch. */
record PlannedImage(TensorView image, ImagePlan plan) {
  /**
   * Returns null once it has told {@code failed} why the row fails. A function's wrong result is
   * not the row's fault, so that is thrown.
   */
  static @Nullable PlannedImage of(
      ImageProgram program, @Nullable Object value, long seed, Consumer<RuntimeException> failed) {
    List<GeometryStep> steps = program.moves();
    SplittableRandom random = new SplittableRandom(seed);
    // Functions draw from another, so that they change no crop.
    SplittableRandom forFunctions = new SplittableRandom(~seed);
    PlannedImage planned = tried(() -> first(program, value, random), failed);
    for (int at = 0; at < steps.size() && planned != null; at++) {
      if (!(steps.get(at) instanceof GeometryStep.Lambda lambda)) {
        continue;
      }
      List<GeometryStep> rest = steps.subList(at + 1, steps.size());
      // A flip waits for the last crop, as in a column with no function, such as a mask.
      boolean waits = planned.plan.flips && !rest.stream().allMatch(PlannedImage::keepsPixels);
      TensorView handed =
          resampled(planned.image, planned.plan.last(), planned.plan.flips && !waits);
      TensorView returned;
      try {
        returned = lambda.call().apply(handed, forFunctions.split());
      } catch (InterruptedException e) {
        throw Failures.rethrow(e);
      } catch (Exception e) {
        failed.accept(Failures.rethrow(e));
        return null;
      }
      boolean keepsSize =
          !ImageProgram.sizeAfter(steps.subList(0, at)).isEmpty()
              && ImageProgram.sizeAfter(rest).isEmpty();
      TensorView result = checked(returned, handed, keepsSize);
      planned = tried(() -> ofPixels(result, rest, random), failed);
      if (planned != null) {
        planned.plan.flips ^= waits;
      }
    }
    return planned;
  }

  List<Integer> size() {
    return List.of(plan.last().window().height(), plan.last().window().width());
  }

  private static boolean keepsPixels(GeometryStep step) {
    return step instanceof GeometryStep.RandomFlip || step instanceof GeometryStep.Lambda;
  }

  private static @Nullable PlannedImage tried(
      Supplier<PlannedImage> steps, Consumer<RuntimeException> failed) {
    try {
      return steps.get();
    } catch (TensorException e) {
      failed.accept(e);
      return null;
    }
  }

  private static PlannedImage first(
      ImageProgram program, @Nullable Object value, SplittableRandom random) {
    if (value instanceof byte[] contents) {
      ImageDecoder file = new ImageDecoder(contents, program.mode(), program.upright());
      ImagePlan plan = new ImagePlan(program.moves(), file.height(), file.width(), random);
      ImagePlan.Stage first = plan.stages.get(0);
      int reduction = first.reduction(program.reducingGap());
      TensorView image = file.pixels(reduction, first.needed());
      if (reduction > 1) {
        plan.stages.set(0, first.reduced(file.height(), file.width(), image.shape()));
      }
      return upToLast(image, plan);
    }
    if (value == null) {
      throw new TensorException("It is null. Filter such rows out.");
    }
    TensorView view = value instanceof TensorView tensor ? Geometry.image(tensor) : null;
    if (view == null || view.dtype() != DType.UINT8 || channels(view) != program.channels()) {
      throw new TensorException(
          "A row is %s. Give image files as binary, or uint8[height,width,%d]; the mode or the mean tells the channels."
              .formatted(
                  view == null ? "a " + value.getClass().getSimpleName() : view,
                  program.channels()));
    }
    return ofPixels(view, program.moves(), random);
  }

  private static TensorView checked(
      @Nullable TensorView result, TensorView handed, boolean keepsSize) {
    if (result == null
        || result.dtype() != DType.UINT8
        || result.rank() < 2
        || result.rank() > 3
        || result.size() == 0
        || channels(result) != channels(handed)) {
      throw new TensorException(
          "A function returned %s. Return uint8[height,width,%d], with levels from 0 to 255. The mode chooses the channels, and normalize and dtype make floats."
              .formatted(result, channels(handed)));
    }
    if (keepsSize
        && (result.shape()[0] != handed.shape()[0] || result.shape()[1] != handed.shape()[1])) {
      throw new TensorException(
          "A function made %s into %s. Keep the size, or add a crop, or a resize to a height and a width, after it."
              .formatted(handed, result));
    }
    return result;
  }

  private static int channels(TensorView image) {
    return image.rank() == 3 ? image.shape()[2] : 1;
  }

  private static PlannedImage ofPixels(
      TensorView image, List<GeometryStep> steps, SplittableRandom random) {
    return upToLast(image, new ImagePlan(steps, image.shape()[0], image.shape()[1], random));
  }

  private static PlannedImage upToLast(TensorView source, ImagePlan plan) {
    TensorView image = source;
    for (ImagePlan.Stage stage : plan.stages.subList(0, plan.stages.size() - 1)) {
      image = resampled(image, stage, false);
    }
    return new PlannedImage(image, plan);
  }

  private static TensorView resampled(TensorView image, ImagePlan.Stage stage, boolean flipped) {
    Box window = stage.window();
    TensorView next =
        TensorView.allocate(DType.UINT8, window.height(), window.width(), channels(image));
    ByteResample.of(image, stage, new ImageRows(next, window, true, flipped, new int[0][]));
    return next;
  }
}
