package io.sparktensor;

import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.dataset.BlockCache;
import io.sparktensor.internal.dataset.OpenedDataset;
import io.sparktensor.internal.table.FileList;
import io.sparktensor.internal.table.Folder;
import io.sparktensor.internal.table.NioFolder;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * A snapshot or a table, opened with no Spark. Its blocks are read as they are needed. It holds
 * nothing that must be closed. {@code SnapshotLoader} makes torch batches of it.
 */
public final class Snapshot {
  final OpenedDataset opened;

  Snapshot(OpenedDataset opened) {
    this.opened = opened;
  }

  /** Opens a file by its name inside the snapshot's folder. */
  @FunctionalInterface
  public interface Reader extends Serializable {
    /**
     * Returns the file's contents.
     *
     * @throws java.io.FileNotFoundException if it is missing. Any other failure but a denial is
     *     tried again: for minutes if it is a timeout or a lost connection, or names a status such
     *     as 503
     */
    InputStream open(String file) throws IOException;
  }

  /**
   * Opens a snapshot, a Parquet file or folder, a Delta table or a split from Hugging Face's {@code
   * save_to_disk}. A local snapshot is mapped where it lies, and all else goes through a cache. A
   * path that does not exist is taken as a glob of Parquet files.
   */
  public static Snapshot open(Path folder) {
    return new Snapshot(OpenedDataset.of(new NioFolder(folder), null));
  }

  /** Opens Parquet files as one table, in the order of their names. */
  public static Snapshot open(List<Path> files) {
    return new Snapshot(
        OpenedDataset.of(FileList.of(files.stream().map(NioFolder::new).toList()), null));
  }

  /** Opens a Delta table as it was at a version. */
  public static Snapshot open(Path table, long version) {
    return new Snapshot(OpenedDataset.of(new NioFolder(table), version));
  }

  /**
   * Opens a snapshot in any store, as by {@code file -> hadoop.open(new Path(folder, file))}.
   *
   * @param name what messages call it
   */
  public static Snapshot open(String name, Reader reader) {
    return new Snapshot(OpenedDataset.of(new Streamed(name, reader), null));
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

  /**
   * Returns the same rows with only these columns. A table decodes no others, so it does not refuse
   * them either.
   */
  public Snapshot select(String... columns) {
    return new Snapshot(opened.select(List.of(columns)));
  }

  /**
   * Keeps fetched and decoded blocks in a folder that your JVMs on a machine share, up to a size.
   */
  public Snapshot withCache(Path folder, long bytes) {
    return new Snapshot(
        opened.through(
            new BlockCache(folder.toString(), Checks.atLeast("The cache's size", bytes, 1))));
  }

  public long rows() {
    return opened.rows();
  }

  public List<String> columns() {
    return opened.names();
  }

  /** Returns the kind, dtype and shape of each tensor column. */
  public Map<String, TensorSpec> specs() {
    Map<String, TensorSpec> specs = new LinkedHashMap<>();
    opened.columns().stream()
        .filter(ColumnType::isTensor)
        .forEach(column -> specs.put(column.name(), column.spec()));
    return specs;
  }

  /** Returns the class names of each column that has some. A label is an index in them. */
  public Map<String, List<String>> classes() {
    return opened.classes();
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
