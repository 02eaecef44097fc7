package io.sparktensor;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import java.io.Serializable;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.StringJoiner;

/**
 * Where a loader's time went.
 *
 * @param stages the stages that did any work, among scan, spool, read, transform, collate and
 *     transfer
 * @param waited how long the training loop waited for batches
 * @param consuming how long the training loop took between batches
 * @param droppedRows the rows left out by {@code dropLast} or to even out steps, in finished epochs
 * @param route whether the query was planned as a direct scan, or why not. In a loader's totals,
 *     the stage scan counts the rows that were read directly
 * @param skippedRows the rows that failed, and were left out by {@code skipErrors}
 */
@DefaultSerializer(JavaSerializer.class)
public record LoaderStats(
    List<Stage> stages,
    Duration waited,
    Duration consuming,
    long droppedRows,
    String route,
    long skippedRows)
    implements Serializable {
  /** A consumer that waits for less than this share of its time is not held up by the loader. */
  private static final double NEGLIGIBLE = 0.1;

  /** Within this, starting threads and compiling code outweigh any stage. */
  private static final Duration TOO_SHORT = Duration.ofSeconds(1);

  /**
   * The rows and bytes that went through one stage, and its times.
   *
   * @param busy its working time, summed over the batches that it worked on at once
   * @param waited how long the next stage waited for it
   */
  @DefaultSerializer(JavaSerializer.class)
  public record Stage(String name, long rows, long bytes, Duration busy, Duration waited)
      implements Serializable {}

  /** Returns the stage called {@code name}, which is all zeros if it did no work. */
  public Stage stage(String name) {
    return stages.stream()
        .filter(stage -> stage.name().equals(name))
        .findFirst()
        .orElse(new Stage(name, 0, 0, Duration.ZERO, Duration.ZERO));
  }

  /** Returns one line that names the bottleneck, and what may help. */
  public String verdict() {
    long total = waited.plus(consuming).toNanos();
    if (total < TOO_SHORT.toNanos()) {
      return "The batches took under a second, which is too short to name a bottleneck.";
    }
    double share = (double) waited.toNanos() / total;
    String cause;
    if (share < NEGLIGIBLE) {
      cause = "the consumer itself; the loader keeps up";
    } else if (stage("transfer").waited().multipliedBy(2).compareTo(waited) > 0) {
      cause = "the transfer; send a narrower dtype, and cast on the device";
    } else if (stage("read").waited().compareTo(stage("collate").waited()) > 0) {
      cause = "reading; cache or simplify the query, or use workers, which spool it";
    } else if (stage("transform").busy().compareTo(stage("collate").busy()) > 0) {
      cause = "the transform; give it more threads, or do less in it";
    } else {
      cause = "collation; give it more threads, or do less in it";
    }
    return String.format(
        Locale.ROOT,
        "The consumer waited %.0f%% of its time. The bottleneck is %s.",
        100 * share,
        cause);
  }

  @Override
  public String toString() {
    StringJoiner lines = new StringJoiner("\n").add("route: " + route + ";");
    for (Stage stage : stages) {
      lines.add(
          String.format(
              Locale.ROOT,
              "%s: %,d rows, %,.1f MB, busy %.2f s, waited for %.2f s;",
              stage.name(),
              stage.rows(),
              stage.bytes() / 1e6,
              stage.busy().toNanos() / 1e9,
              stage.waited().toNanos() / 1e9));
    }
    if (droppedRows > 0) {
      lines.add(String.format(Locale.ROOT, "dropped: %,d rows;", droppedRows));
    }
    if (skippedRows > 0) {
      lines.add(String.format(Locale.ROOT, "skipped: %,d rows;", skippedRows));
    }
    return lines.add(verdict()).toString();
  }
}
