package io.sparktensor.internal.prep;

import static java.util.Objects.requireNonNull;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import io.sparktensor.TensorException;
import io.sparktensor.internal.column.Table;
import io.sparktensor.internal.face.Faces;
import java.math.BigDecimal;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** How often each category occurs. Nulls are left out. */
@DefaultSerializer(JavaSerializer.class)
public final class Frequencies implements Tally<Frequencies> {
  private static final int MOST = 1_000_000;

  private final String column;
  private final Map<String, Long> counts = new HashMap<>();
  private Encode.@Nullable Kind kind;

  public Frequencies(String column) {
    this.column = column;
  }

  public String column() {
    return column;
  }

  @Override
  public void add(Table batch) {
    for (Object value : Faces.values(batch.column(column))) {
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

  public Encode encoding(String output, boolean oneHot, boolean keepUnknown) {
    List<String> categories = categories();
    return new Encode(column, output, requireNonNull(kind), categories, oneHot, keepUnknown);
  }

  /** Returns them in ascending order. */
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
