package io.sparktensor.spark.internal.python;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockAssembler;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.Batcher;
import io.sparktensor.internal.column.Chunk;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.python.BlockChannel;
import io.sparktensor.spark.internal.compat.Tasks;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/**
 * Runs one partition through a Python function. The Python worker asks for each group of batches,
 * and sends blocks of results when it has them. {@code _columnar.py} is the other side.
 */
final class PythonBlocks implements PullIterator<Block> {
  private static final int MAX_BATCHES = 1024;

  /**
   * Groups grow while Python answers within this time. A slow function gets few batches at once,
   * since a limit later in the query may need no more.
   */
  private static final long QUICK_NANOS = 20_000_000;

  private final PythonOperator operator;
  private final Batcher batcher;
  private final BufferPool pool;
  private final BlockSchema inputSchema;
  private final BlockSchema sentSchema;
  private final BlockSchema returnedSchema;
  private final BlockSchema resultSchema;

  /**
   * The groups whose kept columns wait for results. {@code answered} rows of the first have theirs.
   */
  private final Deque<RowSelection> waiting = new ArrayDeque<>();

  private int answered;

  /** The rows of each of the last group's {@code batches}. */
  private final long[] batchRows = new long[MAX_BATCHES];

  private int batches;
  private @Nullable PythonWorker worker;
  private int groupBatches = 1;
  private long sentAt;

  PythonBlocks(PythonOperator operator, PullIterator<Block> input) {
    this.operator = operator;
    this.batcher = operator.batching().batcher(input);
    this.pool = operator.batching().environments().taskPool();
    this.inputSchema = operator.batching().blocksOf(operator.batching().schema());
    this.sentSchema = operator.withoutKept(operator.batching().schema());
    this.returnedSchema = operator.withoutKept(operator.result());
    this.resultSchema = operator.batching().blocksOf(operator.result());
  }

  @Override
  public @Nullable Block next() {
    // An empty partition needs no worker.
    RowSelection first = worker == null ? batcher.next() : null;
    if (worker == null && first == null) {
      return null;
    }
    PythonWorker python = worker == null ? new PythonWorker(operator.function()) : worker;
    worker = python;
    while (true) {
      BlockChannel.Message message = python.receive();
      if (message == BlockChannel.Message.RESULT) {
        Block results = python.result(returnedSchema, pool);
        return operator.kept().isEmpty() ? results : withKept(results);
      }
      if (message == BlockChannel.Message.END) {
        python.finish();
        python.abandon();
        pool.drain();
        return null;
      }
      send(first == null ? batcher.next() : first, python);
      first = null;
    }
  }

  private void send(@Nullable RowSelection first, PythonWorker python) {
    Tasks.checkAlive(TaskContext.get());
    if (first == null) {
      python.sendEnd();
      return;
    }
    groupBatches =
        System.nanoTime() - sentAt < QUICK_NANOS
            ? Math.min(2 * groupBatches, MAX_BATCHES)
            : Math.max(1, groupBatches / 2);
    RowSelection group = group(first);
    BlockAssembler sent = new BlockAssembler(sentSchema, group.size(), BatchArena.HEAP, pool);
    for (int i = 0; i < sentSchema.columns().size(); i++) {
      sent.pass(
          i, new Column.Origin(group, inputSchema.indexOf(sentSchema.columns().get(i).name())));
    }
    Block block = sent.finish(group);
    sentAt = System.nanoTime();
    python.send(block, Arrays.copyOf(batchRows, batches));
    block.release();
    if (operator.kept().isEmpty()) {
      group.close();
    } else {
      waiting.add(group);
    }
  }

  /**
   * Joins batches into a group. A group stops at the end of a block that holds several batches, so
   * that it can be sent as a view of that block.
   */
  private RowSelection group(RowSelection first) {
    batches = 0;
    RowSelection group = new RowSelection(first.first(), first.size());
    RowSelection batch = first;
    while (batch != null) {
      int last = batch.size() - 1;
      Chunk chunk = batch.chunk(last);
      boolean endsBlock = batch.row(last) + 1 == chunk.rows() && chunk.rows() > batch.size();
      batchRows[batches++] = batch.size();
      group.addAll(batch, 0, batch.size());
      batch.close();
      batch =
          endsBlock || batches >= groupBatches || group.bytes() >= operator.blockBytes()
              ? null
              : batcher.next();
    }
    return group;
  }

  /** Adds the kept columns to the results, of which Python has checked there is one per row. */
  private Block withKept(Block results) {
    try (RowSelection rows = new RowSelection(0, results.rows())) {
      while (rows.size() < results.rows()) {
        RowSelection oldest = waiting.element();
        int end = Math.min(oldest.size(), answered + results.rows() - rows.size());
        rows.addAll(oldest, answered, end);
        answered = end % oldest.size();
        if (answered == 0) {
          waiting.remove().close();
        }
      }
      BlockAssembler both = new BlockAssembler(resultSchema, rows.size(), BatchArena.HEAP, pool);
      RowSelection made = RowSelection.of(results);
      for (int i = 0; i < resultSchema.columns().size(); i++) {
        String name = resultSchema.columns().get(i).name();
        boolean kept = operator.kept().contains(name);
        both.pass(
            i,
            new Column.Origin(
                kept ? rows : made, (kept ? inputSchema : returnedSchema).indexOf(name)));
      }
      Block block = both.finish(rows);
      results.release();
      return block;
    }
  }
}
