package io.sparktensor.internal.block;

import java.io.Serializable;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.function.BiConsumer;
import java.util.stream.IntStream;

/**
 * Divides a DataFrame's rows among workers. All rows are ordered by a seeded hash of their id, and
 * each worker gets an equal stretch of that order. Shards therefore differ by one row at most, and
 * mix all of the input.
 *
 * <p>The number of rows is not known before they are sent. So they are sent to buckets, many for
 * each worker, each a range of the hash, and the buckets' counts follow. From those, a worker knows
 * which buckets cover its stretch. A bucket on a border is fetched by both neighbours, and each
 * keeps its own part.
 */
public record Exchange(long seed, int workers, int buckets) implements Serializable {
  /** A worker fetches about one bucket that it does not keep. */
  private static final int BUCKETS_PER_WORKER = 16;

  /**
   * What one worker fetches and keeps.
   *
   * @param fetched the number of rows in the buckets from {@code firstBucket} up to {@code
   *     endBucket}
   * @param skip how many of those, in hash order, come before its own {@code rows}
   */
  public record Stretch(int firstBucket, int endBucket, long fetched, long skip, long rows) {}

  public Exchange(long seed, int workers) {
    this(seed, workers, workers == 1 ? 1 : workers * BUCKETS_PER_WORKER);
  }

  private interface Visitor {
    void visit(int row, int bucket);
  }

  private void forEachBucket(Block block, Visitor visitor) {
    ByteBuffer ids = block.metadataBuffer(MetadataColumn.ID);
    for (int row = 0; row < block.rows(); row++) {
      visitor.visit(row, bucketOf(hash(ids.getLong(row * Long.BYTES))));
    }
  }

  int bucketOf(long hash) {
    long high = (hash >> Integer.SIZE) - Integer.MIN_VALUE;
    return (int) ((high * buckets()) >> Integer.SIZE);
  }

  long hash(long id) {
    return SeededHash.of(key(), id);
  }

  /** Returns the part of {@link #hash} that no id changes, for a loop to compute once. */
  long key() {
    return SeededHash.of(SeededHash.of(seed, SeededHash.EXCHANGE), 0);
  }

  /** Returns where a worker's stretch starts in the order of {@code total} rows. */
  long firstRow(int rank, long total) {
    return total / workers * rank + Math.min(rank, total % workers);
  }

  public Stretch stretch(int rank, long[] bucketRows) {
    long total = Arrays.stream(bucketRows).sum();
    long from = firstRow(rank, total);
    long rows = firstRow(rank + 1, total) - from;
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

  /** Runs the exchange on one machine: fills each worker's spool from {@code all}, and seals it. */
  public void distribute(Spool all, List<Spool> shards, BiConsumer<Spool, Stretch> seal) {
    long[] counts = new long[buckets()];
    all.blocks().forEach(block -> forEachBucket(block, (row, bucket) -> counts[bucket]++));
    List<Stretch> stretches =
        IntStream.range(0, workers).mapToObj(rank -> stretch(rank, counts)).toList();
    for (Block block : all.blocks()) {
      forEachBucket(
          block,
          (row, bucket) -> {
            for (int rank = 0; rank < workers; rank++) {
              if (bucket >= stretches.get(rank).firstBucket()
                  && bucket < stretches.get(rank).endBucket()) {
                shards.get(rank).add(block, row, row + 1);
              }
            }
          });
    }
    IntStream.range(0, workers).forEach(rank -> seal.accept(shards.get(rank), stretches.get(rank)));
  }
}
