package io.sparktensor.internal.order;

import io.sparktensor.internal.block.Offsets;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.LongStream;

/** Lays the blocks end to end, and cuts each lane into windows of neighbouring blocks. */
final class WholeBlocks implements WindowLayout {
  private final long[] starts;
  private final long[] edges;

  WholeBlocks(long[] rows, long[] weights, int lanes, long windowBytes) {
    starts = Offsets.of(rows);
    long[] ends = Offsets.of(weights);
    long total = starts[rows.length];
    LongStream.Builder firsts = LongStream.builder();
    for (int lane = 0; lane < Math.min(lanes, total); lane++) {
      long from = StepSchedule.cut(total, lanes, lane);
      int first = slotAt(from);
      int last = slotAt(StepSchedule.cut(total, lanes, lane + 1) - 1);
      // Windows of one size, so that a lane does not end with a small one.
      long weight = ends[last + 1] - ends[first];
      long size = StepSchedule.ceilDiv(weight, StepSchedule.ceilDiv(weight, windowBytes));
      firsts.add(from);
      for (int i = first + 1; i <= last; i++) {
        if ((ends[i] - ends[first]) / size > (ends[i - 1] - ends[first]) / size) {
          firsts.add(starts[i]);
        }
      }
    }
    edges = firsts.add(total).build().toArray();
  }

  private int slotAt(long position) {
    return Offsets.floor(starts, starts.length - 1, position);
  }

  @Override
  public long[] edges() {
    return edges;
  }

  @Override
  public List<Stripe> stripes(int window) {
    long end = edges[window + 1];
    List<Stripe> stripes = new ArrayList<>();
    for (int slot = slotAt(edges[window]); starts[slot] < end; slot++) {
      long from = Math.max(starts[slot], edges[window]);
      stripes.add(new Stripe(slot, from - starts[slot], Math.min(starts[slot + 1], end) - from));
    }
    return stripes;
  }
}
