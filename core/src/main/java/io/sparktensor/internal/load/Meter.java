package io.sparktensor.internal.load;

import io.sparktensor.LoaderStats;
import java.io.Serial;
import java.io.Serializable;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Counts a loader's work, from any thread, and passes every count on to its parent. */
public final class Meter implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  public enum Step {
    SPOOL,
    READ,
    TRANSFORM,
    COLLATE,
    TRANSFER
  }

  // Where each count lies: four for each step, then those of the whole loader.
  private static final int ROWS = 0;
  private static final int BYTES = 1;
  private static final int BUSY = 2;
  private static final int WAITED = 3;
  private static final int PER_STEP = 4;
  private static final int CONSUMER_WAITED = Step.values().length * PER_STEP;
  private static final int CONSUMING = CONSUMER_WAITED + 1;
  private static final int DROPPED = CONSUMER_WAITED + 2;

  private final AtomicLongArray counts = new AtomicLongArray(DROPPED + 1);
  private final transient @Nullable Meter parent;

  public Meter(@Nullable Meter parent) {
    this.parent = parent;
  }

  /** Counts work that began at a {@link System#nanoTime} and ends now. */
  public void worked(Step step, long rows, long bytes, long since) {
    add(slot(step, BUSY), System.nanoTime() - since);
    add(slot(step, ROWS), rows);
    add(slot(step, BYTES), bytes);
  }

  void waitedFor(Step step, long nanos) {
    add(slot(step, WAITED), nanos);
  }

  public void consumer(long consumingNanos, long waitedNanos) {
    add(CONSUMING, consumingNanos);
    add(CONSUMER_WAITED, waitedNanos);
  }

  void dropped(long rows) {
    add(DROPPED, rows);
  }

  public void merge(Meter other) {
    for (int slot = 0; slot < counts.length(); slot++) {
      add(slot, other.counts.get(slot));
    }
  }

  public boolean isZero() {
    return IntStream.range(0, counts.length()).allMatch(slot -> counts.get(slot) == 0);
  }

  public LoaderStats snapshot() {
    List<LoaderStats.Stage> stages =
        Arrays.stream(Step.values())
            .filter(step -> counts.get(slot(step, BUSY)) > 0)
            .map(
                step ->
                    new LoaderStats.Stage(
                        step.name().toLowerCase(Locale.ROOT),
                        counts.get(slot(step, ROWS)),
                        counts.get(slot(step, BYTES)),
                        time(slot(step, BUSY)),
                        time(slot(step, WAITED))))
            .toList();
    return new LoaderStats(stages, time(CONSUMER_WAITED), time(CONSUMING), counts.get(DROPPED));
  }

  @SuppressWarnings("EnumOrdinal") // The slots never leave one release.
  private static int slot(Step step, int count) {
    return step.ordinal() * PER_STEP + count;
  }

  private Duration time(int slot) {
    return Duration.ofNanos(counts.get(slot));
  }

  private void add(int slot, long amount) {
    counts.addAndGet(slot, amount);
    if (parent != null) {
      parent.add(slot, amount);
    }
  }
}
