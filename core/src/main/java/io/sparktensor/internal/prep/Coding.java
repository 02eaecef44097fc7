package io.sparktensor.internal.prep;

import java.util.List;
import org.jspecify.annotations.Nullable;

/** A step that gives each category a number. */
public interface Coding extends Operation.Declared {
  String input();

  long code(@Nullable Object value);

  /** Returns how many numbers it can give or, one-hot, the length of its rows. */
  int cardinality();

  @Override
  default List<String> reads() {
    return List.of(input());
  }

  /** Returns a step that is one, or the one inside it. */
  static @Nullable Coding in(Operation step) {
    return step instanceof EncodeEach each
        ? each.coding()
        : step instanceof Coding coding ? coding : null;
  }
}
