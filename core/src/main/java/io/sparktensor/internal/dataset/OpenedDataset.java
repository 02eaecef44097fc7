package io.sparktensor.internal.dataset;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.block.ArrowColumns;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockBuilder;
import io.sparktensor.internal.block.BlockFile;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.Offsets;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.column.SpecCheck;
import io.sparktensor.internal.memory.Mappings;
import io.sparktensor.internal.order.EpochOrder;
import io.sparktensor.internal.order.WeightedSampler;
import io.sparktensor.internal.table.Folder;
import io.sparktensor.internal.table.RetryingFolder;
import io.sparktensor.internal.table.StoredTable;
import io.sparktensor.internal.table.TableFormats;
import io.sparktensor.internal.table.ZonedFolder;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.Reader;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * A snapshot or a table, whose blocks are fetched, checked and mapped on demand. It implements the
 * public {@code Snapshot}.
 */
public final class OpenedDataset implements ShardableDataset {
  /** Up to this size, a dataset's pages stay in memory after their checksums have been compared. */
  private static final long RESIDENT_BYTES = 1L << 30;

  private final Folder folder;
  private final BlockIndex blockIndex;
  private final List<StoredTable.Extent> blocks;
  private final BlockCache cache;
  private final long[] starts;
  private final boolean isLarge;

  /** The version of each block's file whose checksum has been compared. */
  private final Map<Integer, List<Object>> verified = new ConcurrentHashMap<>();

  private @Nullable BlockSchema schema;

  /** A mapped block. Nothing may read it after it is closed. */
  static final class Mapped implements AutoCloseable {
    private final Block block;

    // The class is not a record, whose hashCode would read every byte of this.
    private final ByteBuffer file;

    private Mapped(Block block, ByteBuffer file) {
      this.block = block;
      this.file = file;
    }

    Block block() {
      return block;
    }

    @Override
    public void close() {
      Mappings.unmap(file);
    }
  }

  private OpenedDataset(Folder folder, BlockIndex blockIndex, BlockCache cache) {
    this.folder = folder;
    this.blockIndex = blockIndex;
    this.blocks = blockIndex.summary().blocks();
    this.cache = cache;
    this.isLarge = blocks.stream().mapToLong(StoredTable.Extent::bytes).sum() > RESIDENT_BYTES;
    this.starts = Offsets.of(blocks.stream().mapToLong(StoredTable.Extent::rows).toArray());
  }

  /** Opens a folder. The version is a Delta table's, or null for the newest or for other data. */
  public static OpenedDataset of(Folder folder, @Nullable Long version) {
    if (version != null) {
      Checks.atLeast("The version", version.longValue(), 0);
    }
    BlockIndex blockIndex = SnapshotBlocks.of(folder);
    if (blockIndex == null) {
      StoredTable table = TableFormats.open(folder, version);
      blockIndex = new TableBlocks(folder, table, table.summary().names());
    } else if (version != null) {
      throw TableFormats.noVersions(folder);
    }
    return new OpenedDataset(folder, blockIndex, BlockCache.DEFAULT);
  }

  public OpenedDataset select(List<String> names) {
    List<String> all = names();
    if (names.isEmpty() || Set.copyOf(names).size() < names.size()) {
      throw new TensorException(
          "Cannot select %s. Name some of %s, each once.".formatted(names, all));
    }
    Set<String> known = Set.copyOf(all);
    for (String name : names) {
      if (!known.contains(name)) {
        throw Checks.noColumn(name, all);
      }
    }
    return new OpenedDataset(folder, blockIndex.select(names), cache);
  }

  public OpenedDataset withCache(BlockCache other) {
    return new OpenedDataset(folder, blockIndex, other);
  }

  public OpenedDataset withPartitionTimeZone(ZoneId zone) {
    Long version = blockIndex.summary().version();
    if (version == null) {
      throw ZonedFolder.noDeltaTable(folder);
    }
    return of(ZonedFolder.of(folder, zone), version).select(names()).withCache(cache);
  }

  /** What another JVM needs to open the same data, without the list of its blocks. */
  public record Reference(
      Folder folder,
      @Nullable Long version,
      String identity,
      List<String> columns,
      BlockCache cache)
      implements Opener {
    @Override
    public OpenedDataset open() {
      OpenedDataset now = OpenedDataset.of(folder, version);
      if (!now.identity().equals(identity)) {
        throw new TensorException(
            "%s has been overwritten since it was opened. Open it anew.".formatted(folder));
      }
      return now.select(columns).withCache(cache);
    }
  }

  @Override
  public Reader reader(EpochOrder.Settings settings, int epoch) {
    return new WindowReader(this, null, own(settings), epoch, new BlockFetcher());
  }

  @Override
  public Reference reference() {
    return new Reference(folder, blockIndex.summary().version(), identity(), names(), cache);
  }

  /** Returns the settings to read with. Rows that were shuffled at writing need no stripes. */
  private EpochOrder.Settings own(EpochOrder.Settings settings) {
    return isShuffled() ? settings.withSpan(1) : settings;
  }

  @Override
  public long textScale() {
    return blockIndex.textScale();
  }

  boolean isShuffled() {
    return blockIndex.isShuffled();
  }

  public Map<String, List<String>> classes() {
    return blockIndex.classes();
  }

  public List<StoredTable.Extent> blocks() {
    return blocks;
  }

  @Override
  public String kind() {
    return blockIndex.summary().kind();
  }

  @Override
  public String identity() {
    return blockIndex.summary().identity();
  }

  public List<String> names() {
    return blockIndex.names();
  }

  /** Refuses a table's column that cannot be read. */
  @Override
  public List<ColumnType> columns() {
    return blockIndex.columns();
  }

  @Override
  public long rows() {
    return starts[starts.length - 1];
  }

  @Override
  public void requireRoom(EpochOrder.Settings settings, int lanes) {
    BlockCache.requireAll(List.of(cacheNeed(null, own(settings), lanes)));
  }

  /** Returns what {@code lanes} lanes keep in the cache, when rows are drawn by any weights. */
  BlockCache.Need cacheNeed(@Nullable RowWeights weights, EpochOrder.Settings settings, int lanes) {
    String name = folder + " " + identity();
    if (blocks.isEmpty() || blockIndex.local(0) != null) {
      return new BlockCache.Need(cache, name, 0, 0, false);
    }
    WeightedSampler sampler = weights == null ? null : weights.sampler(rows(), settings, 0);
    List<StoredTable.Extent> read = sampler == null ? blocks : sampler.extents(blocks);
    LongSummaryStatistics footprints =
        IntStream.range(0, read.size())
            .mapToLong(i -> blockIndex.footprint(sampler == null ? i : sampler.block(i)))
            .summaryStatistics();
    long windows = lanes * EpochOrder.cacheNeeded(read, footprints, settings);
    long all = IntStream.range(0, blocks.size()).mapToLong(blockIndex::footprint).sum();
    return new BlockCache.Need(cache, name, windows, all, settings.span() > 1);
  }

  /** Copies some rows to the heap. */
  public BatchColumns take(long[] numbers) {
    Map<Integer, List<Integer>> places = new TreeMap<>();
    for (int i = 0; i < numbers.length; i++) {
      if (numbers[i] < 0 || numbers[i] >= rows()) {
        throw new TensorException(
            "There is no row %d among %d. Count rows from 0.".formatted(numbers[i], rows()));
      }
      int block = Offsets.floor(starts, starts.length - 1, numbers[i]);
      places.computeIfAbsent(block, unused -> new ArrayList<>()).add(i);
    }
    Block[] copies = new Block[numbers.length];
    int[] rows = new int[numbers.length];
    places.forEach(
        (index, own) -> {
          try (Mapped mapped = map(index)) {
            BlockBuilder builder = new BlockBuilder(mapped.block().schema(), null);
            for (int place : own) {
              int row = (int) (numbers[place] - starts[index]);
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

  /** Fetches a block if it must, checks it, and maps it. Several threads may call this at once. */
  Mapped map(int index) {
    Path local = blockIndex.local(index);
    try {
      return local != null ? map(index, local) : RetryingFolder.retried(() -> fetch(index));
    } catch (FileNotFoundException | NoSuchFileException e) {
      throw blockIndex.missing(index);
    } catch (IOException e) {
      throw e.getCause() instanceof TensorException damage
          ? damage
          : RetryingFolder.unreadable(folder, blockIndex.name(index), e);
    }
  }

  private Mapped fetch(int index) throws IOException {
    Path cached = cache.get(blockIndex.key(index), space -> blockIndex.fetch(index, space));
    try {
      return map(index, cached);
    } catch (TensorException | NoSuchFileException e) {
      // The request was cut, or the copy is damaged or evicted.
      Files.deleteIfExists(cached);
      throw new IOException(e);
    }
  }

  private Mapped map(int index, Path path) throws IOException {
    BasicFileAttributes seen = Files.readAttributes(path, BasicFileAttributes.class);
    List<Object> version =
        List.of(String.valueOf(seen.fileKey()), seen.lastModifiedTime(), seen.size());
    ByteBuffer file;
    try (FileChannel channel = FileChannel.open(path)) {
      long size = Math.min(channel.size(), Integer.MAX_VALUE);
      file = channel.map(FileChannel.MapMode.READ_ONLY, 0, size);
    }
    try {
      boolean whole = !version.equals(verified.get(index));
      ByteBuffer checked = blockIndex.check(index, file, whole);
      verified.put(index, version);
      if (!(whole && isLarge)) {
        BlockFile parsed = new BlockFile(checked);
        return new Mapped(
            parsed.view(schema(parsed), null).from(blockIndex.name(index), starts[index]), file);
      }
    } catch (RuntimeException e) {
      Mappings.unmap(file);
      throw e;
    }
    // The checksum has made all of it resident, and a window may read only a small part.
    Mappings.unmap(file);
    return map(index, path);
  }

  private synchronized BlockSchema schema(BlockFile any) {
    if (schema == null) {
      schema = new BlockSchema(new ArrowColumns(columns(), any.fields()), List.of());
    }
    return schema;
  }

  @Override
  public String toString() {
    return folder.toString();
  }
}
