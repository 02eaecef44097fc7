package io.sparktensor.internal.preprocess;

import static java.util.Objects.requireNonNull;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import java.math.BigDecimal;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** How often each category occurs. Nulls are left out. */
@DefaultSerializer(JavaSerializer.class)
public final class Frequencies implements ColumnStatistics<Frequencies> {
  private static final int MAX_CATEGORIES = 1_000_000;

  private final String column;
  private final boolean inArrays;
  private final Map<String, Long> counts = new HashMap<>();
  private Encode.@Nullable Kind kind;

  /** With {@code inArrays}, it counts the elements of the rows. */
  public Frequencies(String column, boolean inArrays) {
    this.column = column;
    this.inArrays = inArrays;
  }

  public String column() {
    return column;
  }

  @Override
  public void add(BatchColumns batch) {
    Column rows = batch.column(column);
    if (!inArrays) {
      add(Internals.values(rows));
      return;
    }
    for (int row = 0; row < rows.rows(); row++) {
      add(Objects.<List<?>>requireNonNullElse(EncodeEach.items(rows, row), List.of()));
    }
  }

  private void add(List<?> values) {
    for (Object value : values) {
      if (value != null) {
        kind = Encode.Kind.of(column, value);
        count(Encode.key(value), 1);
      }
    }
  }

  @Override
  public void merge(Frequencies other) {
    kind = kind == null ? other.kind : kind;
    other.counts.forEach(this::count);
  }

  public PreprocessingStep encoding(String output, boolean oneHot, boolean keepUnknown) {
    List<String> categories = categories();
    Encode encoder =
        new Encode(column, output, requireNonNull(kind), categories, oneHot, keepUnknown);
    return inArrays ? new EncodeEach(encoder) : encoder;
  }

  /** Returns the categories in ascending order. */
  private List<String> categories() {
    if (counts.isEmpty()) {
      throw new TensorException(
          "Column \"%s\" has no rows, or nothing but nulls. Fit on rows that have values."
              .formatted(column));
    }
    return counts.keySet().stream()
        .sorted(
            kind == Encode.Kind.NUMBERS
                ? Comparator.comparing(BigDecimal::new)
                : Comparator.<String>naturalOrder())
        .toList();
  }

  /** Returns the most frequent category. A tie goes to the one that sorts first. */
  public String mostFrequent() {
    return Collections.max(
        categories(), Comparator.comparingLong(name -> counts.getOrDefault(name, 0L)));
  }

  private void count(String key, long times) {
    counts.merge(key, times, Long::sum);
    if (counts.size() > MAX_CATEGORIES) {
      throw new TensorException(
          "Column \"%s\" has over %d different values. Use TensorHashingEncoder, or group them first."
              .formatted(column, MAX_CATEGORIES));
    }
  }
}
