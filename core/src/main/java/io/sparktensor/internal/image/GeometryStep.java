package io.sparktensor.internal.image;

import com.fasterxml.jackson.annotation.JsonSubTypes;
import com.fasterxml.jackson.annotation.JsonTypeInfo;
import io.sparktensor.Interpolation;
import io.sparktensor.TensorException;
import io.sparktensor.internal.tensor.TensorView;
import java.io.Serializable;
import java.util.List;
import java.util.random.RandomGenerator;
import org.jspecify.annotations.Nullable;

/** A step that resizes, crops, flips or calls the user. A size is a height and a width. */
@JsonTypeInfo(use = JsonTypeInfo.Id.NAME, property = "move")
@JsonSubTypes({
  @JsonSubTypes.Type(value = GeometryStep.Resize.class, name = "resize"),
  @JsonSubTypes.Type(value = GeometryStep.CenterCrop.class, name = "centerCrop"),
  @JsonSubTypes.Type(value = GeometryStep.RandomCrop.class, name = "randomCrop"),
  @JsonSubTypes.Type(value = GeometryStep.RandomResizedCrop.class, name = "randomResizedCrop"),
  @JsonSubTypes.Type(value = GeometryStep.RandomFlip.class, name = "randomFlip")
})
public sealed interface GeometryStep extends Serializable {
  /** Its size may be one length too, that of the shorter side. */
  record Resize(List<Integer> size, Interpolation method) implements GeometryStep {
    public Resize {
      Geometry.checkSize(size.get(0), size.get(size.size() - 1));
    }

    List<Integer> of(int height, int width) {
      return size.size() == 2 ? size : Geometry.scaled(height, width, size.get(0));
    }
  }

  record CenterCrop(List<Integer> size) implements GeometryStep {
    public CenterCrop {
      Geometry.checkSize(size.get(0), size.get(1));
    }
  }

  record RandomCrop(List<Integer> size) implements GeometryStep {
    public RandomCrop {
      Geometry.checkSize(size.get(0), size.get(1));
    }
  }

  record RandomResizedCrop(
      List<Integer> size, List<Double> scale, List<Double> ratio, Interpolation method)
      implements GeometryStep {
    public RandomResizedCrop {
      Geometry.checkSize(size.get(0), size.get(1));
      for (List<Double> range : List.of(scale, ratio)) {
        if (!(0 < range.get(0) && range.get(0) <= range.get(1) && Double.isFinite(range.get(1)))) {
          throw new TensorException(
              "%s is no range. Give the least and the most, above 0.".formatted(range));
        }
      }
    }
  }

  /** It has no stored form. */
  record Lambda(Call call, boolean random) implements GeometryStep {
    @FunctionalInterface
    public interface Call extends Serializable {
      @Nullable TensorView apply(TensorView image, RandomGenerator random) throws Exception;
    }
  }

  record RandomFlip(double p) implements GeometryStep {
    public RandomFlip {
      if (!(p >= 0 && p <= 1)) {
        throw new TensorException(p + " is no probability. Give one from 0 to 1.");
      }
    }
  }
}
