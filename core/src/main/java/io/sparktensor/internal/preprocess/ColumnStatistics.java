package io.sparktensor.internal.preprocess;

import io.sparktensor.internal.column.BatchColumns;
import java.io.Serializable;

/** Statistics of one column, collected in one pass. Those of different partitions can be merged. */
public interface ColumnStatistics<T extends ColumnStatistics<T>> extends Serializable {
  void add(BatchColumns batch);

  void merge(T other);
}
