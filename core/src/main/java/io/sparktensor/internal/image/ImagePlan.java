package io.sparktensor.internal.image;

import io.sparktensor.Interpolation;
import io.sparktensor.TensorException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.function.IntUnaryOperator;

/**
 * Decides where one image is cropped, resized and flipped. It draws the same random numbers, in the
 * same order, as the Python package.
 */
final class ImagePlan {
  private static final int TRIES = 10;

  final List<Stage> stages = new ArrayList<>();
  boolean flips;
  private final SplittableRandom random;

  /** Takes the cut of an image, resizes that, and keeps the window of the result. */
  record Stage(Box cut, int height, int width, Interpolation method, Box window) {
    boolean resizes() {
      return height != cut.height() || width != cut.width();
    }

    /** Returns the pixels of the image that the result depends on. */
    Box needed() {
      return resizes() ? cut : cut.inner(window);
    }

    /** Returns by how much a JPEG may shrink as it is decoded. */
    int reduction(double gap) {
      if (gap == 0 || method == Interpolation.NEAREST) {
        return 1;
      }
      double space = Math.min((double) cut.height() / height, (double) cut.width() / width) / gap;
      return Integer.highestOneBit((int) Math.max(1, Math.min(8, space)));
    }

    /** Returns this stage for an image that was decoded at a reduced size. */
    Stage reduced(int wholeHeight, int wholeWidth, int[] smaller) {
      int bottom = scaled(cut.top() + cut.height(), smaller[0], wholeHeight);
      int right = scaled(cut.left() + cut.width(), smaller[1], wholeWidth);
      int top = Math.min(bottom - 1, scaled(cut.top(), smaller[0], wholeHeight));
      int left = Math.min(right - 1, scaled(cut.left(), smaller[1], wholeWidth));
      return new Stage(
          new Box(top, left, bottom - top, right - left), height, width, method, window);
    }

    private Stage cropped(Box box) {
      return new Stage(cut, height, width, method, window.inner(box));
    }

    private static int scaled(long position, int smaller, long whole) {
      return (int) ((2 * position * smaller + whole) / (2 * whole));
    }
  }

  /** Plans the steps up to the first function among them. */
  ImagePlan(List<GeometryStep> moves, int height, int width, SplittableRandom random) {
    this.random = random;
    Box whole = Box.whole(height, width);
    stages.add(new Stage(whole, height, width, Interpolation.NEAREST, whole));
    moves.stream().takeWhile(step -> !(step instanceof GeometryStep.Lambda)).forEach(this::add);
  }

  Stage last() {
    return stages.get(stages.size() - 1);
  }

  private void add(GeometryStep step) {
    int height = last().window().height();
    int width = last().window().width();
    if (step instanceof GeometryStep.Resize resize) {
      resize(resize.of(height, width), resize.method());
    } else if (step instanceof GeometryStep.CenterCrop crop) {
      // An odd margin is halved to the even number, as torchvision does it.
      crop(crop.size(), margin -> (int) Math.rint(margin / 2.0));
    } else if (step instanceof GeometryStep.RandomCrop crop) {
      crop(crop.size(), margin -> (int) (uniform() * (margin + 1)));
    } else if (step instanceof GeometryStep.RandomResizedCrop crop) {
      stages.set(stages.size() - 1, last().cropped(area(crop, height, width)));
      resize(crop.size(), crop.method());
    } else if (step instanceof GeometryStep.RandomFlip flip) {
      flips ^= uniform() < flip.p();
    }
  }

  private void crop(List<Integer> size, IntUnaryOperator start) {
    Box now = last().window();
    if (size.get(0) > now.height() || size.get(1) > now.width()) {
      throw new TensorException(
          "An image of %d by %d is smaller than the crop of %d by %d. Resize it first."
              .formatted(now.height(), now.width(), size.get(0), size.get(1)));
    }
    int top = start.applyAsInt(now.height() - size.get(0));
    int left = start.applyAsInt(now.width() - size.get(1));
    stages.set(stages.size() - 1, last().cropped(new Box(top, left, size.get(0), size.get(1))));
  }

  private void resize(List<Integer> size, Interpolation method) {
    Stage last = last();
    Box cut = Box.whole(last.window().height(), last.window().width());
    if (!last.resizes()) {
      stages.remove(stages.size() - 1);
      cut = last.cut().inner(last.window());
    }
    stages.add(
        new Stage(cut, size.get(0), size.get(1), method, Box.whole(size.get(0), size.get(1))));
  }

  /** Draws a crop as torchvision does: the first of ten tries that fits, or else the centre. */
  private Box area(GeometryStep.RandomResizedCrop crop, int height, int width) {
    double[] drawn = new double[2 * TRIES + 2];
    Arrays.setAll(drawn, unused -> uniform());
    double least = crop.scale().get(0);
    double narrowest = crop.ratio().get(0);
    double widest = crop.ratio().get(1);
    for (int at = 0; at < 2 * TRIES; at += 2) {
      double area = (double) height * width * (least + drawn[at] * (crop.scale().get(1) - least));
      double ratio = narrowest * Math.pow(widest / narrowest, drawn[at + 1]);
      int high = (int) Math.rint(Math.sqrt(area / ratio));
      int wide = (int) Math.rint(Math.sqrt(area * ratio));
      if (high > 0 && high <= height && wide > 0 && wide <= width) {
        int top = (int) (drawn[2 * TRIES] * (height - high + 1));
        return new Box(top, (int) (drawn[2 * TRIES + 1] * (width - wide + 1)), high, wide);
      }
    }
    int high = (int) Math.max(1, Math.min(height, Math.rint(width / narrowest)));
    int wide = (int) Math.max(1, Math.min(width, Math.rint(height * widest)));
    return new Box((height - high) / 2, (width - wide) / 2, high, wide);
  }

  private double uniform() {
    return (double) (random.nextLong() >>> 11) * 0x1p-53;
  }
}
