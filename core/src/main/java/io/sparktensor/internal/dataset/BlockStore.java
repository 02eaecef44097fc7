package io.sparktensor.internal.dataset;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.block.ArrowColumns;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockFile;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.Offsets;
import io.sparktensor.internal.memory.Mappings;
import io.sparktensor.internal.table.Folder;
import io.sparktensor.internal.table.RetryingFolder;
import io.sparktensor.internal.table.StoredTable;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** Fetches, checks and maps the blocks of a snapshot or a table, each with all its stored rows. */
final class BlockStore {
  /** Up to this size, a dataset's pages stay in memory after their checksums have been compared. */
  private static final long RESIDENT_BYTES = 1L << 30;

  final Folder folder;
  final BlockIndex index;
  final BlockCache cache;

  /** The number of each block's first row among all stored rows, from which rows get their ids. */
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

  BlockStore(Folder folder, BlockIndex index, BlockCache cache) {
    this.folder = folder;
    this.index = index;
    this.cache = cache;
    List<StoredTable.Extent> blocks = index.summary().blocks();
    this.isLarge = blocks.stream().mapToLong(StoredTable.Extent::bytes).sum() > RESIDENT_BYTES;
    this.starts = Offsets.of(blocks.stream().mapToLong(StoredTable.Extent::rows).toArray());
  }

  /** Returns the same blocks with other columns, after refusing any that is not {@code among}. */
  BlockStore select(List<String> names, Collection<String> among) {
    Set<String> known = Set.copyOf(among);
    for (String name : names) {
      if (!known.contains(name)) {
        throw Checks.noColumn(name, among);
      }
    }
    return new BlockStore(folder, index.select(names), cache);
  }

  /** Fetches a block if it must, checks it, and maps it. Several threads may call this at once. */
  Mapped map(int block) {
    Path local = index.local(block);
    try {
      return local != null ? map(block, local) : RetryingFolder.retried(() -> fetch(block));
    } catch (FileNotFoundException | NoSuchFileException e) {
      throw index.missing(block);
    } catch (IOException e) {
      throw e.getCause() instanceof TensorException damage
          ? damage
          : RetryingFolder.unreadable(folder, index.name(block), e);
    }
  }

  private Mapped fetch(int block) throws IOException {
    Path cached = cache.get(index.key(block), space -> index.fetch(block, space));
    try {
      return map(block, cached);
    } catch (TensorException | NoSuchFileException e) {
      // The request was cut, or the copy is damaged or evicted.
      Files.deleteIfExists(cached);
      throw new IOException(e);
    }
  }

  private Mapped map(int block, Path path) throws IOException {
    BasicFileAttributes seen = Files.readAttributes(path, BasicFileAttributes.class);
    List<Object> version =
        List.of(String.valueOf(seen.fileKey()), seen.lastModifiedTime(), seen.size());
    ByteBuffer file;
    try (FileChannel channel = FileChannel.open(path)) {
      long size = Math.min(channel.size(), Integer.MAX_VALUE);
      file = channel.map(FileChannel.MapMode.READ_ONLY, 0, size);
    }
    try {
      boolean whole = !version.equals(verified.get(block));
      ByteBuffer checked = index.check(block, file, whole);
      verified.put(block, version);
      if (!(whole && isLarge)) {
        BlockFile parsed = new BlockFile(checked);
        return new Mapped(
            parsed.view(schema(parsed), null).from(index.name(block), starts[block]), file);
      }
    } catch (RuntimeException e) {
      Mappings.unmap(file);
      throw e;
    }
    // The checksum has made all of it resident, and a window may read only a small part.
    Mappings.unmap(file);
    return map(block, path);
  }

  private synchronized BlockSchema schema(BlockFile any) {
    if (schema == null) {
      schema = new BlockSchema(new ArrowColumns(index.columns(), any.fields()), List.of());
    }
    return schema;
  }
}
