package io.sparktensor.internal.prep;

import io.sparktensor.Batch;
import io.sparktensor.TensorException;
import java.math.BigDecimal;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** How often each category occurs. Nulls are left out. */
public final class Frequencies implements Tally<Frequencies> {
  private static final int MOST = 1_000_000;

  private final String column;
  private final Map<String, Long> counts = new HashMap<>();
  private boolean numeric;

  public Frequencies(String column) {
    this.column = column;
  }

  public String column() {
    return column;
  }

  @Override
  public void add(Batch batch) {
    for (Object value : batch.values(column, Object.class)) {
      String key = Encode.key(column, value);
      if (key != null) {
        numeric = value instanceof Number;
        count(key, 1);
      }
    }
  }

  @Override
  public void merge(Frequencies other) {
    numeric |= other.numeric;
    other.counts.forEach(this::count);
  }

  /** Returns them in ascending order. */
  public List<String> categories() {
    if (counts.isEmpty()) {
      throw new TensorException(
          "Column \"%s\" has nothing but nulls. Fit on rows that have values.".formatted(column));
    }
    return counts.keySet().stream()
        .sorted(numeric ? Comparator.comparing(BigDecimal::new) : Comparator.<String>naturalOrder())
        .toList();
  }

  /** Of those that are equally frequent, returns the least. */
  public String mostFrequent() {
    return Collections.max(
        categories(), Comparator.comparingLong(name -> counts.getOrDefault(name, 0L)));
  }

  private void count(String key, long times) {
    counts.merge(key, times, Long::sum);
    if (counts.size() > MOST) {
      throw new TensorException(
          "Column \"%s\" has over %d different values. Hash or group them first."
              .formatted(column, MOST));
    }
  }
}
