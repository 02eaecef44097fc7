package io.sparktensor.spark.internal.python;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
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
import io.sparktensor.spark.internal.compat.Tasks;
import java.util.ArrayDeque;
import java.util.Deque;
import org.apache.spark.TaskContext;
import org.jspecify.annotations.Nullable;

/**
 * One partition on its way through a Python function. The worker asks for each group of batches,
 * and sends blocks of results when it has them; {@code _columnar.py} is its side.
 */
final class PythonBlocks implements PullIterator<Block> {
  private static final int MOST_BATCHES = 1024;

  /** A slow function gets few batches at once, since a limit above may need no more. */
  private static final long PATIENCE_NANOS = 20_000_000;

  private final PythonOperator plan;
  private final Batcher batcher;
  private final BufferPool pool;
  private final BlockSchema given;
  private final BlockSchema seen;
  private final BlockSchema returned;
  private final BlockSchema whole;

  /** The groups whose kept columns wait for results, and how many rows of the first have theirs. */
  private final Deque<RowSelection> waiting = new ArrayDeque<>();

  private int answered;
  private @Nullable PythonWorker worker;
  private int batches = 1;
  private long sentAt;

  PythonBlocks(PythonOperator plan, PullIterator<Block> input) {
    this.plan = plan;
    this.batcher = plan.batching().batcher(input);
    this.pool = plan.batching().hosts().taskPool();
    this.given = plan.batching().blocksOf(plan.batching().schema());
    this.seen = plan.withoutKept(plan.batching().schema());
    this.returned = plan.withoutKept(plan.result());
    this.whole = plan.batching().blocksOf(plan.result());
  }

  @Override
  public @Nullable Block next() {
    // An empty partition needs no worker.
    RowSelection first = worker == null ? batcher.next() : null;
    if (worker == null && first == null) {
      return null;
    }
    PythonWorker python = worker == null ? new PythonWorker(plan.function()) : worker;
    worker = python;
    Wire wire = python.wire();
    while (true) {
      JsonNode message = python.talk(wire::receive);
      if (message.has("sizes")) {
        Block results = python.talk(() -> wire.block(message, returned, pool));
        return plan.kept().isEmpty() ? results : withKept(results);
      }
      if (message.has("end")) {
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
    ObjectNode header = JsonNodeFactory.instance.objectNode();
    if (first == null) {
      python.tell(header, null);
      return;
    }
    batches =
        System.nanoTime() - sentAt < PATIENCE_NANOS
            ? Math.min(2 * batches, MOST_BATCHES)
            : Math.max(1, batches / 2);
    RowSelection group = group(first, header.putArray("batches"));
    BlockAssembler sent = new BlockAssembler(seen, group.size(), BatchArena.HEAP, pool);
    for (int i = 0; i < seen.columns().size(); i++) {
      sent.pass(i, new Column.Origin(group, given.indexOf(seen.columns().get(i).name())));
    }
    Block block = sent.finish(group);
    sentAt = System.nanoTime();
    python.tell(header, block);
    block.release();
    if (plan.kept().isEmpty()) {
      group.close();
    } else {
      waiting.add(group);
    }
  }

  /** It ends with a block that holds several batches, since it is then a view of that. */
  private RowSelection group(RowSelection first, ArrayNode sizes) {
    RowSelection group = new RowSelection(first.first(), first.size());
    RowSelection batch = first;
    while (batch != null) {
      int last = batch.size() - 1;
      Chunk chunk = batch.chunk(last);
      boolean endsBlock = batch.row(last) + 1 == chunk.rows() && chunk.rows() > batch.size();
      sizes.add(batch.size());
      group.addAll(batch, 0, batch.size());
      batch.close();
      batch =
          endsBlock || sizes.size() >= batches || group.bytes() >= plan.blockBytes()
              ? null
              : batcher.next();
    }
    return group;
  }

  /** Python has made sure that there is a result for each row. */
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
      BlockAssembler both = new BlockAssembler(whole, rows.size(), BatchArena.HEAP, pool);
      RowSelection made = RowSelection.of(results);
      for (int i = 0; i < whole.columns().size(); i++) {
        String name = whole.columns().get(i).name();
        boolean kept = plan.kept().contains(name);
        both.pass(
            i, new Column.Origin(kept ? rows : made, (kept ? given : returned).indexOf(name)));
      }
      Block block = both.finish(rows);
      results.release();
      return block;
    }
  }
}
