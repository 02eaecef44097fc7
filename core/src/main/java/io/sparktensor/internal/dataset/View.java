package io.sparktensor.internal.dataset;

import io.sparktensor.internal.block.Offsets;
import io.sparktensor.internal.table.RowSet;
import io.sparktensor.internal.table.StoredTable;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * A dataset's rows: some blocks of a {@link BlockStore}, and for each the set of its rows that
 * count. Python's {@code _view.py} is the same.
 *
 * <p>A <em>position</em> counts the kept rows of a block. Orders and states know only how many
 * positions each block has, and the readers map them to rows.
 */
final class View {
  /** What it is, in words for messages. */
  final String kind;

  /** A digest that changes with the rows and their order. Resume states store it. */
  final String identity;

  /** The splits that it has come through, in order. */
  final List<Split> splits;

  /** Those with a kept row, in the order of the store. */
  final List<KeptBlock> blocks;

  /** For each block, its positions and the bytes that it counts in a window. */
  final List<StoredTable.Extent> extents;

  /** The number in the view of each block's first row, and then the number of rows. */
  final long[] starts;

  /** The kept rows of the block with some {@code number} in the store. */
  static final class KeptBlock {
    final int number;
    final StoredTable.Extent stored;

    /** Null if all are kept. */
    final @Nullable RowSet kept;

    KeptBlock(int number, StoredTable.Extent stored, @Nullable RowSet kept) {
      this.number = number;
      this.stored = stored;
      this.kept = kept == null || kept.size() == stored.rows() ? null : kept;
    }

    int size() {
      return kept == null ? stored.rows() : kept.size();
    }

    int row(int position) {
      return kept == null ? position : kept.row(position);
    }

    /** Lists the kept rows. */
    int[] rows() {
      return kept == null ? IntStream.range(0, stored.rows()).toArray() : kept.toArray();
    }
  }

  View(String kind, String identity, List<Split> splits, List<KeptBlock> blocks) {
    this.kind = kind;
    this.identity = identity;
    this.splits = splits;
    this.blocks = blocks.stream().filter(block -> block.size() > 0).toList();
    this.extents =
        this.blocks.stream()
            .map(block -> new StoredTable.Extent(block.size(), block.stored.bytes()))
            .toList();
    this.starts = Offsets.of(extents.stream().mapToLong(StoredTable.Extent::rows).toArray());
  }

  /** Returns the rows that the table has not deleted. */
  static View of(BlockIndex index) {
    StoredTable.Summary summary = index.summary();
    List<KeptBlock> blocks = new ArrayList<>();
    for (StoredTable.Extent stored : summary.blocks()) {
      blocks.add(new KeptBlock(blocks.size(), stored, index.kept(blocks.size())));
    }
    return new View(summary.kind(), summary.identity(), List.of(), blocks);
  }

  long rows() {
    return starts[blocks.size()];
  }
}
