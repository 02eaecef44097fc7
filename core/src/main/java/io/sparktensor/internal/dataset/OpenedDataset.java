package io.sparktensor.internal.dataset;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.block.Offsets;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.column.SpecCheck;
import io.sparktensor.internal.order.EpochOrder;
import io.sparktensor.internal.order.WeightedSampler;
import io.sparktensor.internal.table.Folder;
import io.sparktensor.internal.table.Revision;
import io.sparktensor.internal.table.StoredTable;
import io.sparktensor.internal.table.TableFormats;
import io.sparktensor.internal.table.ZonedFolder;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A {@link View} of a snapshot or a table, with the store of its blocks. It implements the public
 * {@code Snapshot}. Its blocks are numbered among those of the view.
 */
public final class OpenedDataset implements ShardableDataset {
  private final BlockStore store;
  private final View view;

  /** The version of a Delta table that the user asked for. */
  private final @Nullable Long version;

  private OpenedDataset(BlockStore store, View view, @Nullable Long version) {
    this.store = store;
    this.view = view;
    this.version = version;
  }

  /** Opens a folder. The version is a Delta table's, or null for the newest or for other data. */
  public static OpenedDataset of(Folder folder, @Nullable Long version) {
    if (version != null) {
      Checks.atLeast("The version", version.longValue(), 0);
    }
    return of(folder, version, null);
  }

  private static OpenedDataset of(
      Folder folder, @Nullable Long version, @Nullable Revision revision) {
    BlockIndex index = SnapshotBlocks.of(folder, revision);
    if (index == null) {
      StoredTable table =
          revision == null
              ? TableFormats.open(folder, version)
              : TableFormats.reopen(folder, revision);
      List<String> names = new ArrayList<>(table.summary().names());
      names.removeAll(table.optionalNames());
      index = new TableBlocks(folder, table, List.copyOf(names));
    } else if (version != null) {
      throw TableFormats.noVersions(folder);
    }
    return new OpenedDataset(
        new BlockStore(folder, index, BlockCache.DEFAULT), View.of(index), version);
  }

  public OpenedDataset select(List<String> names) {
    if (names.isEmpty() || Set.copyOf(names).size() < names.size()) {
      throw new TensorException(
          "Cannot select %s. Name some of %s, each once.".formatted(names, names()));
    }
    List<String> known =
        Stream.concat(names().stream(), store.index.optionalNames().stream()).distinct().toList();
    return new OpenedDataset(store.select(names, known), view, version);
  }

  public OpenedDataset withCache(BlockCache other) {
    return new OpenedDataset(new BlockStore(store.folder, store.index, other), view, version);
  }

  public OpenedDataset withPartitionTimeZone(ZoneId zone) {
    StoredTable.Summary whole = store.index.summary();
    if (whole.version() == null && !whole.kind().equals(StoredTable.PARQUET_FILES)) {
      throw ZonedFolder.noPartitions(store.folder);
    }
    return referenceIn(ZonedFolder.of(store.folder, zone)).at(store.index.revision());
  }

  /** Returns a part for each fraction. {@code by} may name any of the table's columns. */
  public List<OpenedDataset> split(double[] fractions, long seed, List<String> by) {
    return Split.of(fractions, seed, by, store.index.summary().names()).parts(store, view).stream()
        .map(part -> new OpenedDataset(store, part, version))
        .toList();
  }

  /** What another JVM needs to open the same data, without the list of its blocks. */
  record Reference(
      Folder folder,
      @Nullable Long version,
      String revision,
      List<Split> splits,
      String identity,
      List<String> columns,
      BlockCache cache)
      implements Opener {
    @Override
    public OpenedDataset open() {
      OpenedDataset now = at(revision);
      if (!now.identity().equals(identity)) {
        throw Revision.overwritten(folder, "");
      }
      return now;
    }

    private OpenedDataset at(String wanted) {
      OpenedDataset whole =
          OpenedDataset.of(folder, version, wanted.isEmpty() ? null : new Revision(wanted))
              .withCache(cache);
      View view = whole.view;
      for (Split split : splits) {
        view = split.of(whole.store, view);
      }
      return new OpenedDataset(whole.store, view, version).select(columns);
    }
  }

  @Override
  public Reference reference() {
    return referenceIn(store.folder);
  }

  private Reference referenceIn(Folder folder) {
    return new Reference(
        folder, version, store.index.revision(), view.splits, identity(), names(), store.cache);
  }

  @Override
  public List<String> revisions() {
    return List.of(store.index.revision());
  }

  @Override
  public OpenedDataset at(List<String> revisions) {
    if (revisions.equals(revisions())) {
      return this;
    }
    if (version != null) {
      throw new TensorException(
          "%s was opened at version %d, which has other rows.".formatted(this, version));
    }
    OpenedDataset earlier = reference().at(revisions.get(0));
    if (view.splits.stream().anyMatch(split -> split.by().isEmpty())) {
      Split.refuseRewritten(earlier.store.index, store.index);
    }
    return earlier;
  }

  @Override
  public Reader reader(EpochOrder.Settings settings, int epoch) {
    return new WindowReader(this, null, own(settings), epoch, new BlockFetcher());
  }

  /** Returns the settings to read with. Rows that were shuffled at writing need no stripes. */
  private EpochOrder.Settings own(EpochOrder.Settings settings) {
    return isShuffled() ? settings.withSpan(1) : settings;
  }

  @Override
  public long textScale() {
    return store.index.textScale();
  }

  boolean isShuffled() {
    return store.index.isShuffled();
  }

  public Map<String, List<String>> classes() {
    return store.index.classes();
  }

  /** Returns each block's kept rows as a count, and the size of the whole block. */
  public List<StoredTable.Extent> blocks() {
    return view.extents;
  }

  /** Returns which of the rows that {@link #map} gives are the dataset's. */
  View.KeptBlock kept(int block) {
    return view.blocks.get(block);
  }

  /** Maps a block with all its stored rows. Several threads may call this at once. */
  BlockStore.Mapped map(int block) {
    return store.map(kept(block).number);
  }

  @Override
  public String kind() {
    return view.kind;
  }

  @Override
  public String identity() {
    return view.identity;
  }

  public List<String> names() {
    return store.index.names();
  }

  /** Refuses a table's column that cannot be read. */
  @Override
  public List<ColumnType> columns() {
    return store.index.columns();
  }

  @Override
  public long rows() {
    return view.rows();
  }

  @Override
  public void requireRoom(EpochOrder.Settings settings, int lanes) {
    BlockCache.requireAll(List.of(cacheNeed(null, own(settings), lanes)));
  }

  /** Returns what {@code lanes} lanes keep in the cache, when rows are drawn by any weights. */
  BlockCache.Need cacheNeed(@Nullable RowWeights weights, EpochOrder.Settings settings, int lanes) {
    BlockIndex index = store.index;
    // The views of one table share its cached blocks.
    String name = store.folder + " " + index.summary().identity();
    if (rows() == 0 || index.local(0) != null) {
      return new BlockCache.Need(store.cache, name, 0, 0, false);
    }
    long[] stored =
        IntStream.range(0, index.summary().blocks().size()).mapToLong(index::footprint).toArray();
    WeightedSampler sampler = weights == null ? null : weights.sampler(rows(), settings, 0);
    List<StoredTable.Extent> read = sampler == null ? blocks() : sampler.extents(blocks());
    LongSummaryStatistics footprints =
        IntStream.range(0, read.size())
            .mapToLong(i -> stored[kept(sampler == null ? i : sampler.block(i)).number])
            .summaryStatistics();
    long windows = lanes * EpochOrder.cacheNeeded(read, footprints, settings);
    long own = view.blocks.stream().mapToLong(block -> stored[block.number]).sum();
    return new BlockCache.Need(
        store.cache,
        name,
        Math.min(windows, own),
        Arrays.stream(stored).sum(),
        settings.span() > 1);
  }

  /** Copies some rows to the heap. */
  public BatchColumns take(long[] numbers) {
    Map<Integer, List<Integer>> places = new TreeMap<>();
    for (int i = 0; i < numbers.length; i++) {
      if (numbers[i] < 0 || numbers[i] >= rows()) {
        throw new TensorException(
            "There is no row %d among %d. Count rows from 0.".formatted(numbers[i], rows()));
      }
      int block = Offsets.floor(view.starts, view.blocks.size(), numbers[i]);
      places.computeIfAbsent(block, unused -> new ArrayList<>()).add(i);
    }
    Block[] copies = new Block[numbers.length];
    int[] rows = new int[numbers.length];
    places.forEach(
        (index, own) -> {
          try (BlockStore.Mapped mapped = map(index)) {
            BlockBuilder builder = new BlockBuilder(mapped.block().schema(), null);
            for (int place : own) {
              int row = kept(index).row((int) (numbers[place] - view.starts[index]));
              rows[place] = builder.rows();
              builder.add(mapped.block(), row, row + 1);
            }
            Block copy = builder.finish();
            own.forEach(place -> copies[place] = copy);
          }
        });
    RowSelection selection = new RowSelection(0, numbers.length);
    for (int i = 0; i < numbers.length; i++) {
      selection.add(copies[i], rows[i], copies[i].bytes(rows[i]));
    }
    List<SpecCheck> checks = columns().stream().map(SpecCheck::new).toList();
    return new BatchColumns(Column.over(checks, selection, BatchArena.HEAP), BatchArena.HEAP);
  }

  @Override
  public String toString() {
    StringBuilder name = new StringBuilder(store.folder.toString());
    view.splits.forEach(split -> name.insert(0, "part " + split.part() + " of "));
    return name.toString();
  }
}
