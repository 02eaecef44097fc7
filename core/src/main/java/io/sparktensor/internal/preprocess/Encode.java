package io.sparktensor.internal.preprocess;

import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.TensorView;
import java.math.BigDecimal;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.function.IntFunction;
import org.jspecify.annotations.Nullable;

/**
 * Replaces strings, integers or booleans by their position among the categories.
 *
 * @param keepUnknown whether a null or a new value gives all zeros, or the number of categories
 */
public record Encode(
    String input,
    String output,
    Kind kind,
    List<String> categories,
    boolean oneHot,
    boolean keepUnknown)
    implements CategoryEncoder {
  /** The kind of the fitted values. Any other would match no category, and is refused. */
  public enum Kind {
    STRINGS,
    NUMBERS,
    BOOLEANS;

    static Kind of(String column, Object value) {
      if (value instanceof String) {
        return STRINGS;
      }
      if (value instanceof Boolean) {
        return BOOLEANS;
      }
      if (value instanceof Number && !(value instanceof Float || value instanceof Double)) {
        return NUMBERS;
      }
      throw new TensorException(
          "Column \"%s\" holds a %s, which is no category. Cast it to a string or an integer."
              .formatted(column, value.getClass().getSimpleName()));
    }
  }

  public Encode {
    categories = categories instanceof Categories ? categories : new Categories(categories);
  }

  /** Returns a value as the text by which it is compared. */
  static String key(Object value) {
    return value instanceof BigDecimal decimal
        ? decimal.stripTrailingZeros().toPlainString()
        : value.toString();
  }

  /** Refuses a value that is of another kind than the fitted categories. */
  public void require(Object sample) {
    Kind found = Kind.of(input, sample);
    if (found != kind) {
      throw new TensorException(
          "Column \"%s\" holds %s, and its encoder was fitted on %s. Cast it to the type that it had then."
              .formatted(
                  input,
                  found.name().toLowerCase(Locale.ROOT),
                  kind.name().toLowerCase(Locale.ROOT)));
    }
  }

  @Override
  public int cardinality() {
    return categories.size() + (keepUnknown && !oneHot ? 1 : 0);
  }

  @Override
  public ColumnType result(ColumnType column) {
    return oneHot
        ? ColumnType.tensor(output, TensorSpec.fixed(DType.FLOAT32, categories.size()))
        : CategoryEncoder.super.result(column);
  }

  @Override
  public BatchColumns apply(BatchColumns batch) {
    if (!oneHot) {
      return CategoryEncoder.super.apply(batch);
    }
    List<?> values = Internals.values(batch.column(input));
    return withOneHot(batch, row -> Collections.<@Nullable Object>singletonList(values.get(row)));
  }

  /** Adds the output, in which a row has a 1 for each of its {@code values}. */
  BatchColumns withOneHot(BatchColumns batch, IntFunction<List<?>> values) {
    int width = categories.size();
    int rows = batch.rows();
    TensorView hot = TensorView.allocate(DType.FLOAT32, rows, width);
    for (int row = 0; row < rows; row++) {
      for (Object value : values.apply(row)) {
        int code = (int) code(value);
        if (code < width) {
          hot.buffer().putFloat((row * width + code) * Float.BYTES, 1);
        }
      }
    }
    return batch.with(output, hot, null);
  }

  @Override
  public long code(@Nullable Object value) {
    if (value != null) {
      require(value);
    }
    int code = value == null ? -1 : categories.indexOf(key(value));
    if (code < 0 && !keepUnknown) {
      throw new TensorException(
          "Column \"%s\" has %s, which is none of the %d categories that it was fitted on. Correct it, or fit with keepUnknown."
              .formatted(input, value == null ? "a null" : "a value", categories.size()));
    }
    return code < 0 ? categories.size() : code;
  }
}
