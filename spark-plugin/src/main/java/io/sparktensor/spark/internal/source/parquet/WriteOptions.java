package io.sparktensor.spark.internal.source.parquet;

import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.spark.internal.schema.Schemas;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.Collections;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;

/** The options under which Spark's own Parquet writer suits tensors. */
public final class WriteOptions {
  private static final int SAMPLE_ROWS = 32;

  /** Decompressing a page is slower than a fast disk, so compression must save much. */
  private static final int WORTHWHILE_RATIO = 3;

  private WriteOptions() {}

  /** Runs the query for its first rows, to see whether their tensors compress. */
  public static Map<String, String> of(Dataset<Row> frame) {
    Map<String, String> options = new HashMap<>();
    options.put("parquet.block.size", Integer.toString(32 << 20));
    options.put("parquet.page.size", Integer.toString(256 << 10));
    // By default, sizes are first looked at after 100 rows, however large.
    options.put("parquet.page.size.row.check.min", "1");
    // Spark 3.5's Parquet cannot leave statistics out.
    options.put("parquet.statistics.truncate.length", "64");
    List<String> tensors =
        Schemas.columns(frame.schema()).stream()
            .filter(ColumnType::isTensor)
            .map(ColumnType::name)
            .toList();
    for (String column : tensors) {
      options.put("parquet.enable.dictionary#" + column, "false");
      options.put("parquet.column.statistics.enabled#" + column, "false");
    }
    if (!tensors.isEmpty() && !frame.isStreaming()) {
      Dataset<Row> cells =
          Schemas.withRawCells(
              frame.select(
                  tensors.stream().map(Schemas::ref).toArray(org.apache.spark.sql.Column[]::new)));
      // On the executor, since the rows may be large.
      MapPartitionsFunction<Row, Boolean> trial =
          rows ->
              rows.hasNext() ? List.of(compresses(rows)).iterator() : Collections.emptyIterator();
      options.put(
          "compression",
          cells.mapPartitions(trial, Encoders.BOOLEAN()).takeAsList(1).contains(false)
              ? "none"
              : "snappy");
    }
    return options;
  }

  private static boolean compresses(Iterator<Row> rows) throws IOException {
    ByteArrayOutputStream sample = new ByteArrayOutputStream();
    for (int taken = 0; taken < SAMPLE_ROWS && sample.size() < 1 << 20 && rows.hasNext(); taken++) {
      Row row = rows.next();
      IntStream.range(0, row.size())
          .filter(i -> !row.isNullAt(i))
          .forEach(i -> sample.writeBytes(row.<byte[]>getAs(i)));
    }
    return org.xerial.snappy.Snappy.compress(sample.toByteArray()).length
        <= sample.size() / WORTHWHILE_RATIO;
  }
}
