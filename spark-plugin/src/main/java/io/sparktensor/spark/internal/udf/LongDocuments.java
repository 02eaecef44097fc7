package io.sparktensor.spark.internal.udf;

import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.RowShapes;
import io.sparktensor.internal.preprocess.ColumnStatistics;

/** Counts the documents that are longer than a packed row. */
final class LongDocuments implements ColumnStatistics<LongDocuments> {
  private static final long serialVersionUID = 1;

  private final String column;
  private final int length;
  private final boolean ended;
  private long documents;
  private long count;
  private long longest;

  LongDocuments(String column, int length, boolean ended) {
    this.column = column;
    this.length = length;
    this.ended = ended;
  }

  /** Returns a document's tokens, with an end token unless it is empty. */
  static int size(RowShapes shapes, int row, boolean ended) {
    int elements = shapes.offset(row + 1) - shapes.offset(row);
    return elements + (ended && elements > 0 ? 1 : 0);
  }

  @Override
  public void add(BatchColumns batch) {
    add(batch.column(column).concatenate(null).shapes());
  }

  void add(RowShapes shapes) {
    documents += shapes.rows();
    for (int row = 0; row < shapes.rows(); row++) {
      int size = size(shapes, row, ended);
      count += size > length ? 1 : 0;
      longest = Math.max(longest, size);
    }
  }

  @Override
  public void merge(LongDocuments other) {
    documents += other.documents;
    count += other.count;
    longest = Math.max(longest, other.longest);
  }

  boolean any() {
    return count > 0;
  }

  String summary() {
    return "%d of %d documents are longer than a row of %d tokens, and the longest has %d"
        .formatted(count, documents, length, longest);
  }
}
