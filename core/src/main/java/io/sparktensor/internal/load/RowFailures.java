package io.sparktensor.internal.load;

import io.sparktensor.TensorException;
import io.sparktensor.internal.BadRows;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.column.ColumnType;
import java.util.HexFormat;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Names the rows of one pass that fail, and counts those that are skipped. */
public final class RowFailures {
  private static final Logger LOG = LoggerFactory.getLogger(RowFailures.class);
  private static final int SHOWN = 300;

  private final LoadOptions options;
  private final List<String> columns;
  private final StatsCounter counter;
  private final AtomicLong skipped = new AtomicLong();

  RowFailures(List<ColumnType> columns, LoadOptions options, StatsCounter counter) {
    this.columns = columns.stream().map(ColumnType::name).toList();
    this.options = options;
    this.counter = counter;
  }

  /** Formats a row's key for a message. A long one is cut to its end, where paths differ most. */
  public static String shown(@Nullable Object key) {
    String text =
        key instanceof byte[] bytes ? HexFormat.of().formatHex(bytes) : String.valueOf(key);
    text = text.length() > SHOWN ? "…" + text.substring(text.length() - SHOWN) : text;
    return key instanceof String ? '"' + text + '"' : text;
  }

  /** Returns the batch without its bad rows, or throws the failure of one. */
  BatchSampler.PlannedBatch without(BadRows bad, BatchSampler.PlannedBatch planned) {
    for (int row : bad.rows()) {
      Integer limit = options.maxErrors;
      if (limit == null) {
        throw bad.named(row, name(planned, row));
      }
      if (row < planned.rows().realRows()) {
        String text =
            "%s The row is %s.".formatted(Failures.summary(bad.failure(row)), name(planned, row));
        if (skipped.incrementAndGet() > limit) {
          throw new TensorException(
              "More than %d rows have failed in this epoch. Repair them, or raise the limit of skipErrors. The last: %s"
                  .formatted(limit, text),
              bad.failure(row));
        }
        counter.skipped(1);
        LOG.warn("A row is skipped. {}", text);
      }
    }
    return planned.take(bad.others(planned.rows().size()));
  }

  private String name(BatchSampler.PlannedBatch planned, int row) {
    Block block = (Block) planned.rows().chunk(row);
    int position = planned.rows().row(row);
    String key = Objects.requireNonNullElse(options.key, "path");
    String value =
        columns.contains(key)
            ? "with " + key + " " + shown(block.value(columns.indexOf(key), position))
            : null;
    String source = block.source();
    if (source == null && options.key != null) {
      return "that " + value;
    }
    long id = block.id(position);
    String where =
        source == null
            ? "number %d of partition %d"
                .formatted(
                    id % (1L << RowsToBlocks.POSITION_BITS), id >> RowsToBlocks.POSITION_BITS)
            : "number %d in %s".formatted(position, source);
    return value == null ? where : where + ", " + value;
  }
}
