package io.sparktensor.internal.load;

import java.io.PrintStream;
import java.time.Duration;
import java.util.Locale;
import java.util.function.LongToDoubleFunction;

/** One line that is redrawn in place, on a terminal and in notebooks. */
public final class ProgressBar {
  private static final int WIDTH = 20;
  private static final long REDRAW_NANOS = Duration.ofMillis(200).toNanos();

  private final PrintStream out = System.err;
  private final int epoch;
  private final LongToDoubleFunction fraction;
  private final long start = System.nanoTime();
  private long drawn = start - REDRAW_NANOS;
  private long step;
  private long rows;

  /** {@code fraction} gives the share that is done after a number of steps. */
  public ProgressBar(int epoch, LongToDoubleFunction fraction) {
    this.epoch = epoch;
    this.fraction = fraction;
  }

  public synchronized void advance(long toStep, int batchRows) {
    step = toStep;
    rows += batchRows;
    if (System.nanoTime() - drawn >= REDRAW_NANOS) {
      draw(fraction.applyAsDouble(step));
    }
  }

  public synchronized void finish(boolean complete) {
    draw(complete ? 1 : fraction.applyAsDouble(step));
    out.println();
  }

  private void draw(double done) {
    drawn = System.nanoTime();
    int filled = (int) (done * WIDTH);
    out.printf(
        Locale.ROOT,
        "\repoch %d [%s%s] %3.0f%%  %,d batches, %,.0f rows/s ",
        epoch,
        "#".repeat(filled),
        " ".repeat(WIDTH - filled),
        100 * done,
        step,
        rows * 1e9 / (drawn - start));
    out.flush();
  }
}
