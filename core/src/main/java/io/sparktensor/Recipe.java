package io.sparktensor;

import io.sparktensor.internal.Checks;
import io.sparktensor.internal.dataset.Mixture;
import io.sparktensor.internal.dataset.RowWeights;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A mix of opened data, or a sample of it, for a loader. Each option returns a changed copy. */
public final class Recipe {
  final Mixture mixture;

  private Recipe(Mixture mixture) {
    this.mixture = mixture;
  }

  /** Takes each row once, as a source of a mix. */
  public static Recipe of(Snapshot data) {
    return one(data, null);
  }

  /** Draws as many rows for each epoch, each as likely as its number in a column. */
  public static Recipe weighted(Snapshot data, String column) {
    return one(data, new RowWeights(data.opened, column, false));
  }

  /** Draws as many rows for each epoch, with each class in a column equally likely. */
  public static Recipe balanced(Snapshot data, String column) {
    return one(data, new RowWeights(data.opened, column, true));
  }

  private static Recipe one(Snapshot data, @Nullable RowWeights weights) {
    return new Recipe(Mixture.of(List.of(new Mixture.Part(data.opened, weights)), new double[0]));
  }

  /**
   * Takes rows from sources in the proportions of the weights, or with none, of their rows. An
   * epoch lasts until a source has given all its rows, and each goes on in the next where it was.
   */
  public static Recipe mix(List<Recipe> sources, double... weights) {
    List<Mixture.Part> parts = new ArrayList<>();
    for (Recipe source : sources) {
      Mixture own = source.mixture;
      if (own.parts().size() > 1
          || own.label() != null
          || own.rows() != own.parts().get(0).data().rows()) {
        throw new TensorException(
            "A source is a mix, or has options. Give what of, weighted or balanced returns.");
      }
      parts.addAll(own.parts());
    }
    return new Recipe(Mixture.of(parts, weights));
  }

  /** Has every epoch start the sources anew, and last until all have given all their rows. */
  public Recipe untilAll() {
    return new Recipe(mixture.withAllRows());
  }

  /** Has an epoch last so many rows. */
  public Recipe until(long rows) {
    long count = Checks.atLeast("An epoch's rows", rows, 1);
    return new Recipe(new Mixture(mixture.parts(), mixture.blend(), count, false, mixture.label()));
  }

  /** Adds an int64 column with each row's place among the sources. */
  public Recipe sourceColumn(String name) {
    if (mixture.columns().stream().anyMatch(column -> column.name().equals(name))) {
      throw new TensorException(
          "There is a column \"%s\" already. Name the source anew.".formatted(name));
    }
    return new Recipe(
        new Mixture(mixture.parts(), mixture.blend(), mixture.rows(), mixture.untilAll(), name));
  }

  /** Returns those of an epoch. */
  public long rows() {
    return mixture.rows();
  }

  @Override
  public String toString() {
    return "Recipe(%d rows of %s)".formatted(rows(), mixture);
  }
}
