package io.sparktensor.spark.internal.source.scan;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.load.RowReader;
import io.sparktensor.spark.internal.compat.Tasks;
import io.sparktensor.spark.internal.source.values.BlockRows;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/** Reads the blocks that a batch UDF has produced, without turning them into Spark's rows. */
public final class FusedRows implements RowReader {
  private final BlockRows rows;
  private final SparkRows asRecords;
  private final PullIterator<Block> blocks;
  private @Nullable Block block;
  private int row;

  FusedRows(BlockRows rows, SparkRows asRecords, BlockSchema schema) {
    this.rows = rows;
    this.asRecords = asRecords;
    this.blocks = rows.blocks(schema);
  }

  public PullIterator<Block> blocks(BlockSchema schema) {
    return rows.blocks(schema);
  }

  @Override
  public boolean read(BlockBuilder builder, int count, long bytes, @Nullable Records records) {
    if (records != null) {
      return asRecords.read(builder, count, bytes, records);
    }
    Tasks.checkRunning(TaskContext.get());
    Block current = block == null ? blocks.next() : block;
    if (current == null) {
      return false;
    }
    long each = Math.max(1, current.bytes() / Math.max(1, current.rows()));
    long fitting = Math.min(count, Math.max(1, (bytes - builder.bytes()) / each));
    int end = (int) Math.min(current.rows(), row + fitting);
    builder.addForeign(current, row, end);
    block = end == current.rows() ? null : current;
    row = block == null ? 0 : end;
    if (block == null) {
      current.release();
    }
    return true;
  }
}
