package io.sparktensor;

import io.sparktensor.internal.Checks;
import io.sparktensor.internal.dataset.Mixture;
import io.sparktensor.internal.dataset.RowWeights;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A mix of datasets, or a weighted sample of one, to give to a loader. Each option returns a
 * changed copy.
 */
public final class Recipe {
  final Mixture mixture;

  private Recipe(Mixture mixture) {
    this.mixture = mixture;
  }

  /** Returns a recipe that takes each row of {@code data} once, as a source for {@link #mix}. */
  public static Recipe of(Snapshot data) {
    return one(data, null);
  }

  /**
   * Returns a recipe whose epochs draw as many rows as {@code data} has, each in proportion to its
   * weight in {@code column}. Weights are finite numbers from 0. This call reads the whole column.
   */
  public static Recipe weighted(Snapshot data, String column) {
    return one(data, new RowWeights(data.dataset, column, false));
  }

  /**
   * Returns a recipe whose epochs draw as many rows as {@code data} has, with each class in {@code
   * column} equally likely. There may be up to 1,000,000 classes: integers, strings or booleans.
   */
  public static Recipe balanced(Snapshot data, String column) {
    return one(data, new RowWeights(data.dataset, column, true));
  }

  private static Recipe one(Snapshot data, @Nullable RowWeights weights) {
    return new Recipe(
        Mixture.of(List.of(new Mixture.Source(data.dataset, weights)), new double[0]));
  }

  /**
   * Mixes up to 1,024 {@code sources} with the same columns, in the proportions of {@code weights}
   * or, with none, of their row counts. By default, an epoch ends when one source has given all its
   * rows, and each source goes on in the next epoch where it was.
   */
  public static Recipe mix(List<Recipe> sources, double... weights) {
    List<Mixture.Source> parts = new ArrayList<>();
    for (Recipe source : sources) {
      Mixture own = source.mixture;
      if (own.sources().size() > 1
          || own.sourceColumn() != null
          || own.rows() != own.sources().get(0).dataset().rows()) {
        throw new TensorException(
            "A source is a mix, or has options. Give what of, weighted or balanced returns.");
      }
      parts.addAll(own.sources());
    }
    return new Recipe(Mixture.of(parts, weights));
  }

  /** Makes every epoch start the sources anew, and last until each has given all its rows. */
  public Recipe untilAll() {
    return new Recipe(mixture.withAllRows());
  }

  /** Makes each epoch last {@code rows} rows. */
  public Recipe until(long rows) {
    return new Recipe(mixture.withRows(Checks.atLeast("An epoch's rows", rows, 1)));
  }

  /**
   * Adds the int64 column {@code name}, with the index of each row's source. Transforms do not see
   * it.
   */
  public Recipe sourceColumn(String name) {
    if (mixture.columns().stream().anyMatch(column -> column.name().equals(name))) {
      throw new TensorException(
          "There is a column \"%s\" already. Name the source anew.".formatted(name));
    }
    return new Recipe(mixture.withSourceColumn(name));
  }

  /**
   * Returns the number of rows in an epoch. With {@link #untilAll} and several lanes, a loader's
   * epoch may have a few more.
   */
  public long rows() {
    return mixture.rows();
  }

  @Override
  public String toString() {
    return "Recipe(%d rows of %s)".formatted(rows(), mixture);
  }
}
