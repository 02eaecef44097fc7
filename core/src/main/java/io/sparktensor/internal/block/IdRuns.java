package io.sparktensor.internal.block;

import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.LongBuffer;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.PriorityQueue;
import org.jspecify.annotations.Nullable;

/**
 * A spool's rows as runs of ascending ids. Threads that each add a partition leave long runs, and
 * merging those is many times as fast as sorting the rows.
 */
final class IdRuns {
  /** More would take too much heap. */
  private static final int MOST = 1 << 16;

  private static final int WRITE_BYTES = 64 << 10;

  private final List<Run> runs;

  private IdRuns(List<Run> runs) {
    this.runs = runs;
  }

  /** The ids that are left of a run, in a block whose first row has the number {@code first}. */
  private record Run(LongBuffer ids, long first) {
    long nextId() {
      return ids.get(ids.position());
    }

    long lastId() {
      return ids.get(ids.limit() - 1);
    }

    /** Moves the numbers of the rows up to an id to {@code out}, as far as that has room. */
    void moveTo(ByteBuffer out, long lastId) {
      int at = ids.position();
      int end = Math.min(ids.limit(), at + out.remaining() / Long.BYTES);
      for (; at < end && ids.get(at) <= lastId; at++) {
        out.putLong(first + at);
      }
      ids.position(at);
    }
  }

  /** Returns null if there are too many runs. */
  static @Nullable IdRuns of(List<Block> blocks) {
    List<Run> runs = new ArrayList<>();
    long first = 0;
    for (Block block : blocks) {
      LongBuffer ids = block.metadataBuffer(MetadataColumn.ID).asLongBuffer();
      for (int start = 0; start < ids.limit(); ) {
        if (runs.size() == MOST) {
          return null;
        }
        int end = endOfRun(ids, start);
        runs.add(new Run(ids.duplicate().position(start).limit(end), first));
        start = end;
      }
      first += block.rows();
    }
    return new IdRuns(runs);
  }

  private static int endOfRun(LongBuffer ids, int start) {
    int end = start + 1;
    while (end < ids.limit() && ids.get(end - 1) <= ids.get(end)) {
      end++;
    }
    return end;
  }

  boolean areInOrder() {
    for (int i = 1; i < runs.size(); i++) {
      if (runs.get(i - 1).lastId() > runs.get(i).nextId()) {
        return false;
      }
    }
    return true;
  }

  /** Writes the rows' numbers in the order of their ids, which uses the runs up. */
  RowOrder merge(TempFile file) throws IOException {
    PriorityQueue<Run> waiting = new PriorityQueue<>(Comparator.comparingLong(Run::nextId));
    waiting.addAll(runs);
    ByteBuffer out = TensorView.wrap(new byte[WRITE_BYTES]);
    long written = 0;
    for (Run run = waiting.poll(); run != null; run = waiting.poll()) {
      Run next = waiting.peek();
      run.moveTo(out, next == null ? Long.MAX_VALUE : next.nextId());
      if (run.ids.hasRemaining()) {
        waiting.add(run);
      }
      if (!out.hasRemaining() || waiting.isEmpty()) {
        int bytes = out.position();
        file.write(out.flip(), written);
        written += bytes;
        out.clear();
      }
    }
    return new RowOrder(file, written);
  }
}
