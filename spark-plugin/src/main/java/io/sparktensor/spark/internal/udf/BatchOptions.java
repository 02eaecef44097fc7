package io.sparktensor.spark.internal.udf;

import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.column.Batcher;
import io.sparktensor.internal.column.Chunk;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.spark.internal.session.TaskEnvironments;
import io.sparktensor.spark.internal.source.values.SparkColumns;
import java.io.Serializable;
import java.util.List;
import org.apache.spark.resource.ResourceProfile;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Says how an operator's input is cut into batches. It is sent to executors.
 *
 * @param resources what the tasks of its stage need, if that is not the default
 */
public record BatchOptions(
    StructType schema,
    int batchSize,
    long maxBytes,
    TaskEnvironments environments,
    @Nullable ResourceProfile resources)
    implements Serializable {

  BatchOptions limitedTo(int rows) {
    return new BatchOptions(schema, Math.min(batchSize, rows), maxBytes, environments, resources);
  }

  public Batcher batcher(PullIterator<? extends Chunk> chunks) {
    return new Batcher(chunks::next, batchSize, maxBytes, Batcher.Overflow.SPLIT);
  }

  /** Returns a new block schema. Blocks of different instances cannot be mixed. */
  public BlockSchema blocksOf(StructType columns) {
    return new BlockSchema(new SparkColumns(columns, environments.timeZone()), List.of());
  }
}
