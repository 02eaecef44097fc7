package io.sparktensor.internal.load;

import io.sparktensor.internal.column.Source;
import io.sparktensor.internal.tensor.View;
import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import java.util.function.ObjIntConsumer;
import java.util.stream.IntStream;

/**
 * Deals rows out to workers. All rows are ordered by a seeded hash of their id, and each worker
 * gets an equal stretch of that order, so that shards differ by one row at most and mix all of the
 * input.
 *
 * <p>Nobody knows the number of rows before they are sent. So they are sent to buckets, many to a
 * worker, each a range of the hash, and their counts follow. From those, a worker knows which
 * buckets cover its stretch; one on a border is fetched by both neighbours, and each keeps its own
 * part.
 */
public record Exchange(long seed, int workers) implements Serializable {
  /** A worker fetches about one bucket that it does not keep. */
  private static final int BUCKETS_PER_WORKER = 16;

  /**
   * What one worker fetches and keeps.
   *
   * @param fetched the number of rows in the buckets from {@code firstBucket} up to {@code
   *     endBucket}
   * @param skip how many of those, in hash order, come before its own {@code rows}
   */
  public record Stretch(int firstBucket, int endBucket, long fetched, long skip, long rows) {
    /** Returns the stretch of a worker that is alone. */
    public static Stretch all(long rows) {
      return new Stretch(0, 1, rows, 0, rows);
    }
  }

  public int buckets() {
    return workers == 1 ? 1 : workers * BUCKETS_PER_WORKER;
  }

  public int bucketOf(byte[] framed) {
    return bucketOf(Framer.id(View.wrap(framed), 0));
  }

  private int bucketOf(long id) {
    long high = (hash(id) >> Integer.SIZE) - Integer.MIN_VALUE;
    return (int) ((high * buckets()) >> Integer.SIZE);
  }

  long hash(long id) {
    return Mix.of(seed, Mix.EXCHANGE, 0, id);
  }

  public Stretch stretch(int rank, long[] bucketRows) {
    long total = Arrays.stream(bucketRows).sum();
    long from = total / workers * rank + Math.min(rank, total % workers);
    long rows = total / workers + (rank < total % workers ? 1 : 0);
    if (rows == 0) {
      return new Stretch(0, 0, 0, 0, 0);
    }
    int first = 0;
    long before = 0;
    while (before + bucketRows[first] <= from) {
      before += bucketRows[first++];
    }
    int end = first;
    long fetched = 0;
    while (before + fetched < from + rows) {
      fetched += bucketRows[end++];
    }
    return new Stretch(first, end, fetched, from - before, rows);
  }

  /**
   * Carries the exchange out on one machine: fills and seals each worker's spool from an unsealed
   * one.
   */
  public void deal(Spool all, List<Spool> shards) {
    all.map();
    long[] counts = new long[buckets()];
    forEach(all, (page, row) -> counts[bucketOf(page.id(row))]++);
    List<Stretch> stretches =
        IntStream.range(0, workers).mapToObj(rank -> stretch(rank, counts)).toList();
    forEach(
        all,
        (page, row) -> {
          int bucket = bucketOf(page.id(row));
          for (int rank = 0; rank < workers; rank++) {
            if (bucket >= stretches.get(rank).firstBucket()
                && bucket < stretches.get(rank).endBucket()) {
              shards.get(rank).add(page.framed(row));
            }
          }
        });
    IntStream.range(0, workers).forEach(rank -> shards.get(rank).seal(stretches.get(rank)));
  }

  private static void forEach(Spool spool, ObjIntConsumer<Records> action) {
    Source<Records> pages = spool.read(position -> position);
    for (Records page = pages.next(); page != null; page = pages.next()) {
      for (int row = 0; row < page.rows(); row++) {
        action.accept(page, row);
      }
    }
  }
}
