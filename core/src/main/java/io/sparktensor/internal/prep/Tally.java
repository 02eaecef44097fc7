package io.sparktensor.internal.prep;

import io.sparktensor.internal.column.Table;
import java.io.Serializable;

/** What one pass learns about one column. Tallies of different partitions merge. */
public interface Tally<T extends Tally<T>> extends Serializable {
  void add(Table batch);

  void merge(T other);
}
