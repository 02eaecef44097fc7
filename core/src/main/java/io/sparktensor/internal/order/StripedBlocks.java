package io.sparktensor.internal.order;

import io.sparktensor.internal.block.Offsets;
import io.sparktensor.internal.block.SeededHash;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Gives each window stripes from a span of blocks, which moves on by a window's worth at a time.
 *
 * <p>A block gives an equal part of its rows to its home window and to those just before it. The
 * first blocks also give to the last windows, so that every window has a whole span. A block is cut
 * into sections, and each section into one stripe for each part. The windows do not depend on the
 * lanes, so two lanes may share one.
 */
final class StripedBlocks implements WindowLayout {
  /**
   * About how many stripes a window has. More would mix little better, and would take more memory,
   * since the system maps some pages around each.
   */
  private static final int STRIPES = 1024;

  private final long[] rows;
  private final long seed;
  private final int windows;
  private final int parts;
  private final int[] homes;
  private final long[] stripeRows;

  /** The numbers of the windows that have any rows. */
  private final int[] numbers;

  private final long[] edges;

  StripedBlocks(long[] rows, long[] weights, long windowBytes, int span, long seed) {
    this.rows = rows;
    this.seed = seed;
    windows = windowCount(weights, windowBytes);
    parts = spread(rows, windows, span);
    long[] before = Offsets.of(weights);
    long size = StepSchedule.ceilDiv(before[rows.length], windows);
    homes = new int[rows.length];
    stripeRows = new long[rows.length];
    long[] counts = new long[windows];
    for (int slot = 0; slot < rows.length; slot++) {
      homes[slot] = (int) (before[slot] / size);
      long stripes = StepSchedule.ceilDiv(weights[slot], Math.max(1, size / STRIPES));
      stripeRows[slot] = Math.max(1, rows[slot] / stripes);
      for (int part = 0; part < parts; part++) {
        counts[Math.floorMod(homes[slot] - part, windows)] +=
            sections(slot) * stripeRows[slot] + tail(slot, part).length();
      }
    }
    numbers = IntStream.range(0, windows).filter(each -> counts[each] > 0).toArray();
    edges = Offsets.of(Arrays.stream(counts).filter(each -> each > 0).toArray());
  }

  /** Returns the number of windows in an epoch. On average, one is an eighth of a block or more. */
  static int windowCount(long[] weights, long windowBytes) {
    long total = Arrays.stream(weights).sum();
    return (int) Math.min(8L * weights.length, StepSchedule.ceilDiv(total, windowBytes));
  }

  /**
   * Returns over how many windows each block is spread, so that each window sees a span of blocks.
   * Those are blocks of the size that the median row lies in, but at most eight times the mean.
   */
  static int spread(long[] rows, int windows, int span) {
    long[] ordered = Arrays.stream(rows).sorted().toArray();
    long total = Arrays.stream(rows).sum();
    int median = 0;
    for (long seen = ordered[0]; seen < StepSchedule.ceilDiv(total, 2); seen += ordered[median]) {
      median++;
    }
    long typical = Math.min(ordered[median], 8 * total / rows.length);
    return BigDecimal.valueOf(typical)
        .multiply(BigDecimal.valueOf((long) span * windows))
        .divide(BigDecimal.valueOf(total), RoundingMode.CEILING)
        .min(BigDecimal.valueOf(windows))
        .intValueExact();
  }

  @Override
  public long[] edges() {
    return edges;
  }

  @Override
  public List<Stripe> stripes(int window) {
    List<Stripe> stripes = new ArrayList<>();
    for (int slot = 0; slot < rows.length; slot++) {
      int part = Math.floorMod(homes[slot] - numbers[window], windows);
      if (part < parts) {
        for (long section = 0; section < sections(slot); section++) {
          long number = section * parts + chosen(slot, section + 1, part);
          stripes.add(new Stripe(slot, number * stripeRows[slot], stripeRows[slot]));
        }
        Stripe tail = tail(slot, part);
        if (tail.length() > 0) {
          stripes.add(tail);
        }
      }
    }
    return stripes;
  }

  private long sections(int slot) {
    return rows[slot] / (stripeRows[slot] * parts);
  }

  /** Returns which of a section's stripes goes to a part. Section 0 is the tail. */
  private long chosen(int slot, long section, int part) {
    return ((SeededHash.of(seed, ((long) slot << 32) + section) >>> 1) % parts + part) % parts;
  }

  /** Returns a part's share of the rows after the whole sections. */
  private Stripe tail(int slot, int part) {
    long start = sections(slot) * stripeRows[slot] * parts;
    long rest = rows[slot] - start;
    long chosen = chosen(slot, 0, part);
    long first = rest * chosen / parts;
    return new Stripe(slot, start + first, rest * (chosen + 1) / parts - first);
  }
}
