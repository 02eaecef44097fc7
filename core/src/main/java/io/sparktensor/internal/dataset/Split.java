package io.sparktensor.internal.dataset;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.block.KeyHashes;
import io.sparktensor.internal.block.Permutation;
import io.sparktensor.internal.block.SeededHash;
import io.sparktensor.internal.column.TaskThreads;
import io.sparktensor.internal.table.MissingDependency;
import io.sparktensor.internal.table.RowSet;
import io.sparktensor.internal.table.StoredTable;
import java.io.Serializable;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * One part of a split, which deals a view's rows out to parts. Stored states replay it, and
 * Python's {@code _split.py} is the same, so it must never change.
 *
 * @param bounds where each part's share of {@link #WHOLE} starts, and then that
 * @param by the columns whose rows with the same values stay together. With none, rows are dealt
 *     one by one
 */
record Split(List<Long> bounds, List<String> by, long seed, int part) implements Serializable {
  /** The parts share out the numbers of this many bits, which are the top bits of a hash. */
  private static final int BITS = 53;

  private static final long WHOLE = 1L << BITS;
  private static final int MOST_PARTS = 1024;
  private static final double TOLERANCE = 1e-6;
  private static final int THREADS = 8;

  /** The rows that are permuted at once. */
  private static final int PIECE = 4096;

  /** Returns the first part. {@code by} may spell the table's {@code columns} in any case. */
  static Split of(double[] fractions, long seed, List<String> by, List<String> columns) {
    double[] sums = new double[fractions.length + 1];
    for (int i = 0; i < fractions.length; i++) {
      sums[i + 1] = sums[i] + fractions[i];
    }
    double total = sums[fractions.length];
    if (fractions.length < 2
        || fractions.length > MOST_PARTS
        || !Arrays.stream(fractions).allMatch(each -> each >= 0 && each <= 1)
        || Math.abs(total - 1) > TOLERANCE) {
      throw new TensorException(
          "The fractions are %s. Give from 2 to %d numbers that add up to 1, such as 0.9 and 0.1."
              .formatted(Checks.quoted(Arrays.toString(fractions)), MOST_PARTS));
    }
    return new Split(
        Arrays.stream(sums).mapToObj(sum -> (long) (sum / total * (double) WHOLE)).toList(),
        by.stream().map(name -> Checks.spelled(name, columns)).distinct().toList(),
        seed,
        0);
  }

  /** Returns this part of a view. */
  View of(BlockStore store, View view) {
    return parts(store, view).get(part);
  }

  /** Returns all parts of a view. */
  List<View> parts(BlockStore store, View view) {
    BlockStore keys = by.isEmpty() ? store : store.select(by, store.index.summary().names());
    Map<Integer, Map<String, Number>> ownValues = new HashMap<>();
    for (String name : by) {
      keys.index
          .ownValues(name)
          .forEach(
              (block, own) ->
                  ownValues.computeIfAbsent(block, unused -> new HashMap<>()).put(name, own));
    }
    AtomicReferenceArray<List<View.KeptBlock>> dealt =
        new AtomicReferenceArray<>(view.blocks.size());
    try (TaskThreads threads = new TaskThreads("split", THREADS, UnaryOperator.identity())) {
      threads.parallel(
          dealt.length(),
          i ->
              dealt.set(
                  i,
                  MissingDependency.needed(
                      store.folder,
                      () -> deal(keys, view.blocks.get(i), view.splits.size(), ownValues))));
    }
    List<View> parts = new ArrayList<>();
    for (int number = 0; number < bounds.size() - 1; number++) {
      Split own = new Split(bounds, by, seed, number);
      parts.add(
          new View(
              view.kind + ", part " + number + " of a split",
              own.identity(view),
              Stream.concat(view.splits.stream(), Stream.of(own)).toList(),
              IntStream.range(0, dealt.length())
                  .mapToObj(i -> requireNonNull(dealt.get(i)).get(own.part))
                  .toList()));
    }
    return parts;
  }

  /** Refuses to go on with a split by rows once those may have moved to other blocks. */
  static void refuseRewritten(BlockIndex earlier, BlockIndex now) {
    Set<String> before = fingerprints(earlier);
    Set<String> after = fingerprints(now);
    if (!after.containsAll(before) && !before.containsAll(after)) {
      throw new TensorException(
          "Files have been rewritten since, so a split by no column would move rows between its parts. Open the state's version, and split by a column in later runs.");
    }
  }

  private static Set<String> fingerprints(BlockIndex index) {
    return IntStream.range(0, index.summary().blocks().size())
        .mapToObj(index::fingerprint)
        .collect(Collectors.toSet());
  }

  private String identity(View whole) {
    String range = bounds.get(part) + ";" + bounds.get(part + 1);
    String keys = String.join(",", by);
    return StoredTable.digest(whole.identity + ";split;" + seed + ";" + range + ";" + keys);
  }

  /**
   * Returns each part's rows of one block. A part that is split again has only some of the hashes,
   * so {@code depth}, the number of earlier splits, goes into them.
   */
  private List<View.KeptBlock> deal(
      BlockStore store,
      View.KeptBlock block,
      int depth,
      Map<Integer, Map<String, Number>> ownValues) {
    int[] rows = block.rows();
    Map<String, Number> constants = ownValues.getOrDefault(block.number, Map.of());
    short[] parts =
        by.isEmpty()
            ? byRow(store.index, block, depth)
            : byKey(store, block, rows, depth, constants);
    RowSet.Builder[] sets = new RowSet.Builder[bounds.size() - 1];
    Arrays.setAll(sets, unused -> new RowSet.Builder());
    for (int row : rows) {
      sets[parts[row]].add(row);
    }
    return Arrays.stream(sets)
        .map(set -> new View.KeptBlock(block.number, block.stored, set.build()))
        .toList();
  }

  /** Returns the part of each stored row, of which only those among {@code rows} are set. */
  private short[] byKey(
      BlockStore store,
      View.KeptBlock block,
      int[] rows,
      int depth,
      Map<String, Number> constants) {
    long salted = SeededHash.of(SeededHash.of(seed, SeededHash.SPLIT), depth);
    long[] hashes;
    try (BlockStore.Mapped mapped = store.map(block.number)) {
      hashes = KeyHashes.of(mapped.block(), rows, salted, constants);
    }
    long[] ends = bounds.stream().skip(1).mapToLong(bound -> bound).toArray();
    short[] parts = new short[block.stored.rows()];
    for (int i = 0; i < rows.length; i++) {
      long point = hashes[i] >>> (Long.SIZE - BITS);
      short own = 0;
      while (ends[own] <= point) {
        own++;
      }
      parts[rows[i]] = own;
    }
    return parts;
  }

  /**
   * Returns the part of each stored row. It cuts a permutation of those, which depends on no other
   * block and on no delete.
   */
  private short[] byRow(BlockIndex index, View.KeptBlock block, int depth) {
    String name = StoredTable.digest(index.fingerprint(block.number)).substring(0, 16);
    long own = SeededHash.of(seed, SeededHash.SPLIT, depth, Long.parseUnsignedLong(name, 16));
    // Rounding up or down at random keeps the fractions right over many small blocks.
    BigInteger rounding = BigInteger.valueOf(SeededHash.of(own, -1) >>> (Long.SIZE - BITS));
    BigInteger rows = BigInteger.valueOf(block.stored.rows());
    int[] cuts =
        bounds.stream()
            .map(bound -> rows.multiply(BigInteger.valueOf(bound)).add(rounding))
            .mapToInt(scaled -> scaled.shiftRight(BITS).intValueExact())
            .toArray();
    int largest = 0;
    for (int each = 1; each < cuts.length - 1; each++) {
      largest = cuts[each + 1] - cuts[each] > cuts[largest + 1] - cuts[largest] ? each : largest;
    }
    // The largest part has what the others leave, which saves most of the permutation.
    short[] parts = new short[block.stored.rows()];
    Arrays.fill(parts, (short) largest);
    Permutation permutation = new Permutation(parts.length, own);
    long[] images = new long[Math.min(PIECE, parts.length)];
    for (int each = 0; each < cuts.length - 1; each++) {
      for (long from = cuts[each]; each != largest && from < cuts[each + 1]; from += PIECE) {
        int count = (int) Math.min(PIECE, cuts[each + 1] - from);
        for (int i = 0; i < count; i++) {
          images[i] = from + i;
        }
        permutation.apply(images, count);
        for (int i = 0; i < count; i++) {
          parts[(int) images[i]] = (short) each;
        }
      }
    }
    return parts;
  }
}
