package io.sparktensor.internal.preprocess;

import io.sparktensor.internal.column.BatchColumns;
import java.io.Serializable;

/** What one pass learns about one column. Tallies of different partitions merge. */
public interface ColumnStatistics<T extends ColumnStatistics<T>> extends Serializable {
  void add(BatchColumns batch);

  void merge(T other);
}
