package io.sparktensor.internal.dataset;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockWriter;
import io.sparktensor.internal.block.Scalars;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.table.Folder;
import io.sparktensor.internal.table.MissingDependency;
import io.sparktensor.internal.table.RowSet;
import io.sparktensor.internal.table.StoredTable;
import io.sparktensor.internal.table.TableColumn;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Semaphore;
import java.util.stream.Collectors;
import java.util.zip.CRC32;
import java.util.zip.CheckedOutputStream;
import org.jspecify.annotations.Nullable;

/** A table's blocks. Each is decoded into the cache as a block file, followed by its CRC-32. */
final class TableBlocks implements BlockIndex {
  /** Half of the heap, in KiB. Blocks are decoded there, as many at once as fit. */
  private static final int HEAP =
      (int) Math.min(Runtime.getRuntime().maxMemory() >> 11, Integer.MAX_VALUE);

  private static final Semaphore FREE_HEAP = new Semaphore(HEAP, true);

  /** A buffer that doubles takes up to three times its contents while it is copied. */
  private static final int GROWTH = 3;

  private final Folder folder;
  private final StoredTable table;
  private final List<String> names;
  private @Nullable List<TableColumn> chosen;

  TableBlocks(Folder folder, StoredTable table, List<String> names) {
    this.folder = folder;
    this.table = table;
    this.names = names;
  }

  /** Looks the columns up on first use, so that {@link #select} can leave out unreadable ones. */
  private synchronized List<TableColumn> chosen() {
    if (chosen == null) {
      Set<String> seen = new HashSet<>();
      Set<String> twice =
          summary().names().stream().filter(name -> !seen.add(name)).collect(Collectors.toSet());
      for (String name : names) {
        if (twice.contains(name)) {
          throw new TensorException(
              "%s has two columns named \"%s\". Leave them out with select."
                  .formatted(folder, name));
        }
      }
      names.forEach(table::classes);
      chosen = names.stream().map(table::column).toList();
    }
    return chosen;
  }

  @Override
  public StoredTable.Summary summary() {
    return table.summary();
  }

  @Override
  public String revision() {
    return table.revision();
  }

  @Override
  public @Nullable RowSet kept(int block) {
    return table.kept(block);
  }

  @Override
  public String fingerprint(int block) {
    return table.fingerprint(block);
  }

  @Override
  public Map<Integer, Number> ownValues(String name) {
    return table.ownValues(name);
  }

  @Override
  public List<String> names() {
    return names;
  }

  @Override
  public List<ColumnType> columns() {
    return chosen().stream().map(TableColumn::type).toList();
  }

  @Override
  public Map<String, List<String>> classes() {
    Map<String, List<String>> classes = new LinkedHashMap<>();
    names.forEach(name -> classes.put(name, table.classes(name)));
    classes.values().removeIf(List::isEmpty);
    return classes;
  }

  @Override
  public List<String> optionalNames() {
    return table.optionalNames();
  }

  @Override
  public BlockIndex select(List<String> some) {
    return new TableBlocks(folder, table, some);
  }

  @Override
  public long footprint(int block) {
    long framing =
        1024 + (512 + (long) Long.BYTES * summary().blocks().get(block).rows()) * names.size();
    return framing + MissingDependency.needed(folder, () -> table.bytes(block, chosen()));
  }

  @Override
  public long textScale() {
    return MissingDependency.needed(folder, table::textScale);
  }

  @Override
  public String name(int block) {
    return table.name(block);
  }

  @Override
  public @Nullable Path local(int block) {
    return null;
  }

  @Override
  public String key(int block) {
    return StoredTable.digest(folder + " " + table.key(block, chosen()) + " " + chosen());
  }

  @Override
  public void fetch(int block, BlockCache.Space space) throws IOException {
    int heap = (int) Math.min(HEAP, (GROWTH * footprint(block)) >> 10);
    try {
      FREE_HEAP.acquire(heap);
    } catch (InterruptedException e) {
      throw Failures.rethrow(e);
    }
    try {
      Block decoded = MissingDependency.needed(folder, () -> table.decode(block, chosen()));
      CRC32 checksum = new CRC32();
      OutputStream out = space.reserve(BlockWriter.sizeOf(decoded) + Integer.BYTES);
      BlockWriter.writeTo(decoded, new CheckedOutputStream(out, checksum));
      out.write(Scalars.littleEndian(checksum.getValue(), Integer.BYTES));
    } catch (OutOfMemoryError e) {
      throw new TensorException(
          "%s in %s, of about %d bytes, does not fit the heap. Raise -Xmx, select fewer columns, or make a snapshot."
              .formatted(name(block), folder, footprint(block)),
          e);
    } finally {
      FREE_HEAP.release(heap);
    }
  }

  @Override
  public ByteBuffer check(int block, ByteBuffer file, boolean whole) {
    int end = Math.max(0, file.limit() - Integer.BYTES);
    if (whole) {
      CRC32 checksum = new CRC32();
      checksum.update(file.slice(0, end));
      if (end == 0 || Integer.reverseBytes(file.getInt(end)) != (int) checksum.getValue()) {
        throw missing(block);
      }
    }
    return file.slice(0, end);
  }

  @Override
  public TensorException missing(int block) {
    return new TensorException(
        "%s in %s does not stay as it was written to the cache. Check the cache's disk."
            .formatted(name(block), folder));
  }
}
