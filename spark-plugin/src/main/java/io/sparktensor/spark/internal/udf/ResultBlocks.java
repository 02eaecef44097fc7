package io.sparktensor.spark.internal.udf;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockAssembler;
import io.sparktensor.internal.block.BlockColumn;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Chunk;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ObjectChunk;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.column.StackedChunk;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.spark.internal.source.values.ValueForm;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.encoders.ExpressionEncoder;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import scala.Function1;

/** Turns the batches that a function returns into blocks, by the rules of {@link RowWriter}. */
final class ResultBlocks {
  private final StructType schema;
  private final RowWriter rules;
  private final BlockSchema blocks;
  private final BufferPool pool;
  private final Map<Integer, Function1<Row, InternalRow>> encoders = new HashMap<>();
  private final RowPointer pointer = new RowPointer();

  ResultBlocks(StructType schema, boolean sampled, BlockSchema blocks, BufferPool pool) {
    this.schema = schema;
    this.rules = new RowWriter(schema, sampled);
    this.blocks = blocks;
    this.pool = pool;
  }

  Block write(BatchColumns batch, BatchReader.InputBatch given) {
    List<Column> columns = rules.inOrder(batch);
    BlockAssembler block = new BlockAssembler(blocks, batch.rows(), given.arena(), pool);
    for (int i = 0; i < columns.size(); i++) {
      FieldRules field = rules.field(i);
      Column column = columns.get(i);
      if (blocks.columns().get(i).isTensor()) {
        addTensors(block, i, column, field);
        check(block.column(i), batch.rows(), field);
      } else if (!(field.isPassedThrough(column) && block.pass(i, column.origin()))) {
        addValues(block, i, column, field);
      }
      if (block.column(i).hasNulls()) {
        field.checkNullable();
      }
    }
    return block.finish(given.rows());
  }

  private static void addTensors(BlockAssembler block, int index, Column column, FieldRules field) {
    field.checkForm(column);
    if (column.type().isTensor() && block.pass(index, column.origin())) {
      return;
    }
    if (isStacked(column)) {
      block.stacked(index, column.stack(null));
    } else if (only(column) instanceof RaggedChunk rows) {
      block.ragged(index, rows);
    } else {
      block.tensors(index, new ObjectChunk(column.tensors(null)));
    }
  }

  /** Checks each row. If the block's layout guarantees a fit, the first row is enough. */
  private void check(BlockColumn tensors, int rows, FieldRules field) {
    for (int row = 0; row < rows; row++) {
      if (!tensors.isNull(row)) {
        tensors.locate(row, pointer);
        field.check(pointer.view());
        if (field.acceptsAll(tensors.dtype(), tensors.shape())) {
          return;
        }
      }
    }
  }

  private void addValues(BlockAssembler block, int index, Column column, FieldRules field) {
    if (isStacked(column) && field.needsNoConversion(column)) {
      block.stacked(index, column.stack(null));
      return;
    }
    StructField declared = schema.fields()[index];
    // Spark's own encoder, which has the last word on what a type takes.
    Function1<Row, InternalRow> encoder =
        encoders.computeIfAbsent(
            index,
            i ->
                ExpressionEncoder.apply(new StructType().add(declared.name(), declared.dataType()))
                    .createSerializer());
    ValueForm form = ValueForm.of(declared.dataType());
    List<? extends @Nullable Object> values = field.write(column);
    block.build(
        index,
        builder ->
            values.forEach(
                value -> form.write(encoder.apply(RowFactory.create(value)), 0, builder)));
  }

  private static boolean isStacked(Column column) {
    return only(column) instanceof StackedChunk rows && !rows.hasNulls();
  }

  /** Returns the chunk whose rows are exactly the column's, in order, or null. */
  private static @Nullable Chunk only(Column column) {
    Column.Origin origin = column.origin();
    return origin != null
            && origin.rows().isOneRun()
            && origin.rows().chunk(0).rows() == column.rows()
        ? origin.rows().chunk(0)
        : null;
  }
}
