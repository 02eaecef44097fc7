package io.sparktensor.internal.snapshot;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.Scope;
import io.sparktensor.internal.column.Selection;
import io.sparktensor.internal.column.SpecCheck;
import io.sparktensor.internal.column.Table;
import io.sparktensor.internal.dataset.ArrowColumns;
import io.sparktensor.internal.dataset.Block;
import io.sparktensor.internal.dataset.BlockBuilder;
import io.sparktensor.internal.dataset.BlockFile;
import io.sparktensor.internal.dataset.BlockSchema;
import io.sparktensor.internal.dataset.Ranges;
import io.sparktensor.internal.memory.Mappings;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** A snapshot's manifest, and its blocks as they are asked for: the inside of a Snapshot. */
public final class Opened {
  private static final int ATTEMPTS = 5;
  private static final long FIRST_PAUSE_MILLIS = 100;

  private final Folder folder;
  private final Manifest manifest;
  private final String identity;
  private final List<ColumnType> columns;
  private final BlockCache cache;
  private final long[] starts;

  /** The version of each block's file whose checksum has been compared. */
  private final Map<Integer, List<Object>> verified = new ConcurrentHashMap<>();

  private @Nullable BlockSchema schema;

  /** A block, which nothing may read once this is closed. */
  record Mapped(Block block, ByteBuffer file) implements AutoCloseable {
    @Override
    public void close() {
      Mappings.unmap(file);
    }
  }

  private Opened(
      Folder folder,
      Manifest manifest,
      String identity,
      List<ColumnType> columns,
      BlockCache cache) {
    this.folder = folder;
    this.manifest = manifest;
    this.identity = identity;
    this.columns = columns;
    this.cache = cache;
    this.starts = new long[manifest.blocks().size() + 1];
    for (int i = 1; i < starts.length; i++) {
      starts[i] = starts[i - 1] + manifest.blocks().get(i - 1).rows();
    }
  }

  public static Opened of(Folder folder) {
    byte[] text;
    try {
      text =
          retried(
              () -> {
                try (InputStream in = folder.open(Manifest.FILE)) {
                  return in.readAllBytes();
                }
              });
    } catch (FileNotFoundException | NoSuchFileException e) {
      throw new TensorException(
          "%s has no %s, so it is no snapshot, or one whose job has not ended. Load Parquet and Delta as a DataFrame, or make a snapshot of them."
              .formatted(folder, Manifest.FILE),
          e);
    } catch (IOException e) {
      throw unreadable(folder, Manifest.FILE, e);
    }
    Manifest manifest = Manifest.parse(folder.toString(), text);
    List<ColumnType> columns = manifest.columns().stream().map(Manifest.Described::type).toList();
    return new Opened(folder, manifest, Manifest.identity(text), columns, BlockCache.DEFAULT);
  }

  public Opened select(List<String> names) {
    List<String> all = columns.stream().map(ColumnType::name).toList();
    if (names.isEmpty() || Set.copyOf(names).size() < names.size()) {
      throw new TensorException(
          "Cannot select %s. Name some of %s, each once.".formatted(names, all));
    }
    List<ColumnType> chosen = new ArrayList<>();
    for (String name : names) {
      if (!all.contains(name)) {
        throw Checks.noColumn(name, all);
      }
      chosen.add(columns.get(all.indexOf(name)));
    }
    return new Opened(folder, manifest, identity, chosen, cache);
  }

  public Opened through(BlockCache other) {
    return new Opened(folder, manifest, identity, columns, other);
  }

  /** What another JVM needs to open the same data, without the manifest. */
  public record Reference(Folder folder, String identity, List<String> columns, BlockCache cache)
      implements Serializable {
    public Opened open() {
      Opened now = Opened.of(folder);
      if (!now.identity.equals(identity)) {
        throw new TensorException(
            "The snapshot %s has been overwritten since it was opened. Open it anew."
                .formatted(folder));
      }
      return now.select(columns).through(cache);
    }
  }

  public Reference reference() {
    return new Reference(folder, identity, columns.stream().map(ColumnType::name).toList(), cache);
  }

  public List<Manifest.Listed> blocks() {
    return manifest.blocks();
  }

  public String identity() {
    return identity;
  }

  public List<ColumnType> columns() {
    return columns;
  }

  public long rows() {
    return starts[starts.length - 1];
  }

  /** Refuses a cache that cannot hold the present and the next window of so many lanes. */
  public void requireRoom(long windowBytes, int lanes) {
    if (folder.local(Manifest.FILE) == null) {
      long largest = blocks().stream().mapToLong(Manifest.Listed::bytes).max().orElse(0);
      long window = Math.min(windowBytes, manifest.bytes()) + largest;
      cache.require(Math.min(manifest.bytes(), 2 * window * lanes));
    }
  }

  /** Copies some rows to the heap. */
  public Table take(long[] numbers) {
    Map<Integer, List<Integer>> places = new TreeMap<>();
    for (int i = 0; i < numbers.length; i++) {
      if (numbers[i] < 0 || numbers[i] >= rows()) {
        throw new TensorException(
            "There is no row %d among %d. Count rows from 0.".formatted(numbers[i], rows()));
      }
      int block = Ranges.floor(starts, starts.length - 1, numbers[i]);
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
    Selection selection = new Selection(0, numbers.length);
    for (int i = 0; i < numbers.length; i++) {
      selection.add(copies[i], rows[i], copies[i].bytes(rows[i]));
    }
    List<SpecCheck> checks = columns.stream().map(SpecCheck::new).toList();
    return new Table(Column.over(checks, selection, Scope.HEAP), Scope.HEAP);
  }

  /** Fetches a block if it must, and checks it. Several threads may. */
  Mapped map(int index) {
    Manifest.Listed listed = blocks().get(index);
    Path local = folder.local(listed.file());
    try {
      return local != null ? map(index, local) : retried(() -> fetch(index));
    } catch (FileNotFoundException | NoSuchFileException e) {
      throw listed.missing(folder.toString());
    } catch (IOException e) {
      throw e.getCause() instanceof TensorException damage
          ? damage
          : unreadable(folder, listed.file(), e);
    }
  }

  private Mapped fetch(int index) throws IOException {
    Manifest.Listed listed = blocks().get(index);
    Path cached =
        cache.get(
            identity + "-" + index,
            listed.bytes(),
            out -> {
              try (InputStream in = folder.open(listed.file())) {
                byte[] step = new byte[256 << 10];
                // No more than was reserved, whatever the file has become.
                for (int left = listed.bytes(), count;
                    left > 0 && (count = in.read(step, 0, Math.min(left, step.length))) >= 0;
                    left -= count) {
                  out.write(step, 0, count);
                }
              }
            });
    try {
      return map(index, cached);
    } catch (TensorException | NoSuchFileException e) {
      // The request was cut, or the copy is damaged or evicted.
      Files.deleteIfExists(cached);
      throw new IOException(e);
    }
  }

  private Mapped map(int index, Path path) throws IOException {
    Manifest.Listed listed = blocks().get(index);
    BasicFileAttributes seen = Files.readAttributes(path, BasicFileAttributes.class);
    List<Object> version = List.of(String.valueOf(seen.fileKey()), seen.lastModifiedTime());
    ByteBuffer file;
    try (FileChannel channel = FileChannel.open(path)) {
      listed.check(folder.toString(), channel.size(), listed.crc32());
      file = channel.map(FileChannel.MapMode.READ_ONLY, 0, listed.bytes());
    }
    try {
      if (!version.equals(verified.get(index))) {
        listed.check(folder.toString(), file);
        verified.put(index, version);
      }
      BlockFile parsed = new BlockFile(file);
      return new Mapped(parsed.view(schema(parsed), starts[index]), file);
    } catch (RuntimeException e) {
      Mappings.unmap(file);
      throw e;
    }
  }

  private synchronized BlockSchema schema(BlockFile any) {
    if (schema == null) {
      schema = new BlockSchema(new ArrowColumns(columns, any.fields()), List.of());
    }
    return schema;
  }

  private interface Request<T> {
    T run() throws IOException;
  }

  private static <T> T retried(Request<T> request) throws IOException {
    for (int attempt = 1; ; attempt++) {
      try {
        return request.run();
      } catch (FileNotFoundException | NoSuchFileException e) {
        throw e;
      } catch (IOException e) {
        if (attempt == ATTEMPTS) {
          throw e;
        }
        BlockCache.pause(FIRST_PAUSE_MILLIS << (attempt - 1));
      }
    }
  }

  private static TensorException unreadable(Folder folder, String file, IOException cause) {
    return new TensorException(
        "Cannot read %s of %s: %s. Check the connection, the permissions and the cache's disk."
            .formatted(file, folder, cause),
        cause);
  }

  @Override
  public String toString() {
    return folder.toString();
  }
}
