package io.sparktensor.internal.load;

import io.sparktensor.LoaderStats;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Counts a loader's work, from any thread, and passes every count on to its parent. */
public final class StatsCounter {
  /** Receives each count with its index in {@link #names}. */
  public interface Sink {
    void add(int slot, long amount);
  }

  public enum Stage {
    SCAN,
    SPOOL,
    READ,
    TRANSFORM,
    COLLATE,
    TRANSFER
  }

  // The index of each count: four for each stage, then those of the whole loader.
  private static final int ROWS = 0;
  private static final int BYTES = 1;
  private static final int BUSY = 2;
  private static final int WAITED = 3;
  private static final int PER_STAGE = 4;
  private static final int CONSUMER_WAITED = Stage.values().length * PER_STAGE;
  private static final int CONSUMING = CONSUMER_WAITED + 1;
  private static final int DROPPED = CONSUMER_WAITED + 2;
  private static final int SKIPPED = CONSUMER_WAITED + 3;

  private final AtomicLongArray counts = new AtomicLongArray(SKIPPED + 1);
  private final @Nullable Sink parent;

  private final String route;

  public StatsCounter(@Nullable Sink parent) {
    this(parent, "");
  }

  /** {@code route} is {@link LoaderStats#route}. */
  public StatsCounter(@Nullable Sink parent, String route) {
    this.parent = parent;
    this.route = route;
  }

  public StatsCounter child() {
    return new StatsCounter(this::add, route);
  }

  /** Counts work that began at a {@link System#nanoTime} and ends now. */
  public void worked(Stage stage, long rows, long bytes, long since) {
    add(slot(stage, BUSY), System.nanoTime() - since);
    add(slot(stage, ROWS), rows);
    add(slot(stage, BYTES), bytes);
  }

  void waitedFor(Stage stage, long nanos) {
    add(slot(stage, WAITED), nanos);
  }

  public void consumer(long consumingNanos, long waitedNanos) {
    add(CONSUMING, consumingNanos);
    add(CONSUMER_WAITED, waitedNanos);
  }

  void dropped(long rows) {
    add(DROPPED, rows);
  }

  void skipped(long rows) {
    add(SKIPPED, rows);
  }

  public static List<String> names() {
    List<String> names = new ArrayList<>();
    for (Stage stage : Stage.values()) {
      Stream.of("rows", "bytes", "busy (ns)", "waited for (ns)")
          .forEach(count -> names.add(stage.name().toLowerCase(Locale.ROOT) + " " + count));
    }
    Collections.addAll(
        names, "consumer waited (ns)", "consumer busy (ns)", "dropped rows", "skipped rows");
    return names;
  }

  public LoaderStats toStats() {
    List<LoaderStats.Stage> stages =
        Arrays.stream(Stage.values())
            .filter(stage -> counts.get(slot(stage, BUSY)) > 0)
            .map(
                stage ->
                    new LoaderStats.Stage(
                        stage.name().toLowerCase(Locale.ROOT),
                        counts.get(slot(stage, ROWS)),
                        counts.get(slot(stage, BYTES)),
                        time(slot(stage, BUSY)),
                        time(slot(stage, WAITED))))
            .toList();
    return new LoaderStats(
        stages,
        time(CONSUMER_WAITED),
        time(CONSUMING),
        counts.get(DROPPED),
        route,
        counts.get(SKIPPED));
  }

  @SuppressWarnings("EnumOrdinal") // The slots never leave one release.
  private static int slot(Stage stage, int count) {
    return stage.ordinal() * PER_STAGE + count;
  }

  private Duration time(int slot) {
    return Duration.ofNanos(counts.get(slot));
  }

  public long get(int slot) {
    return counts.get(slot);
  }

  public void add(int slot, long amount) {
    counts.addAndGet(slot, amount);
    if (parent != null) {
      parent.add(slot, amount);
    }
  }
}
