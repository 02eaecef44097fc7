package io.sparktensor;

import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.snapshot.BlockCache;
import io.sparktensor.internal.snapshot.Folder;
import io.sparktensor.internal.snapshot.Opened;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * A snapshot, opened with no Spark: its manifest is read, and its blocks as they are needed. It
 * holds nothing that must be closed. {@code SnapshotLoader} makes torch batches of it.
 */
public final class Snapshot {
  private final Opened opened;

  private Snapshot(Opened opened) {
    this.opened = opened;
  }

  /** Opens a file by its name inside the snapshot's folder. */
  @FunctionalInterface
  public interface Reader extends Serializable {
    /**
     * Returns the file's contents.
     *
     * @throws java.io.FileNotFoundException if it is missing. Any other failure is tried again
     */
    InputStream open(String file) throws IOException;
  }

  /** Local blocks are mapped where they lie. Those of any other file system go through a cache. */
  public static Snapshot open(Path folder) {
    return new Snapshot(Opened.of(Folder.of(folder)));
  }

  /**
   * Opens a snapshot in any store, as by {@code file -> hadoop.open(new Path(folder, file))}.
   *
   * @param name what messages call it
   */
  public static Snapshot open(String name, Reader reader) {
    return new Snapshot(Opened.of(new Streamed(name, reader)));
  }

  private record Streamed(String name, Reader reader) implements Folder, Serializable {
    @Override
    public InputStream open(String file) throws IOException {
      return reader.open(file);
    }

    @Override
    public String toString() {
      return name;
    }
  }

  /** Returns the same rows with only these columns. */
  public Snapshot select(String... columns) {
    return new Snapshot(opened.select(List.of(columns)));
  }

  /** Keeps fetched blocks in a folder that the JVMs of a machine share, up to a size. */
  public Snapshot withCache(Path folder, long bytes) {
    return new Snapshot(
        opened.through(
            new BlockCache(folder.toString(), Checks.atLeast("The cache's size", bytes, 1))));
  }

  public long rows() {
    return opened.rows();
  }

  public List<String> columns() {
    return opened.columns().stream().map(ColumnType::name).toList();
  }

  /** Returns the kind, dtype and shape of each tensor column. */
  public Map<String, TensorSpec> specs() {
    Map<String, TensorSpec> specs = new LinkedHashMap<>();
    opened.columns().stream()
        .filter(ColumnType::isTensor)
        .forEach(column -> specs.put(column.name(), column.spec()));
    return specs;
  }

  /** Copies some rows, by their numbers, into a batch that you may keep. */
  public Batch get(long... rows) {
    return new Batch(opened.take(rows));
  }

  @Override
  public String toString() {
    return "Snapshot(%s, %d rows of %s)".formatted(opened, rows(), columns());
  }
}
