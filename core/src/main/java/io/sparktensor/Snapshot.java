package io.sparktensor;

import io.sparktensor.internal.Checks;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.dataset.BlockCache;
import io.sparktensor.internal.dataset.OpenedDataset;
import io.sparktensor.internal.table.FileList;
import io.sparktensor.internal.table.Folder;
import io.sparktensor.internal.table.HttpFile;
import io.sparktensor.internal.table.NioFolder;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.net.URI;
import java.nio.file.Path;
import java.time.ZoneId;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * A dataset: a snapshot or a table, opened with no Spark. Its blocks are read as they are needed,
 * and it holds nothing that must be closed. {@code SnapshotLoader} and {@code TorchLoader} make
 * torch batches of it.
 */
public final class Snapshot {
  final OpenedDataset dataset;

  Snapshot(OpenedDataset dataset) {
    this.dataset = dataset;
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
   * Opens the snapshot, Parquet file or folder, Delta table or split from Hugging Face's {@code
   * save_to_disk} at {@code folder}. A local snapshot is mapped in place, and everything else goes
   * through a cache. A path that does not exist is taken as a glob of Parquet files.
   */
  public static Snapshot open(Path folder) {
    return new Snapshot(OpenedDataset.of(new NioFolder(folder), null));
  }

  /**
   * Opens one Parquet file at an {@code http:} or {@code https:} {@code url}, whose server must
   * answer range requests. A signed URL's query is in no message and no state. Any other URI is
   * opened as its {@code java.nio} path.
   */
  public static Snapshot open(URI url) {
    if (!url.isAbsolute()) {
      throw new TensorException("The URL has no scheme, such as https. Give one, or give a Path.");
    }
    return HttpFile.isUrl(url.toString())
        ? new Snapshot(OpenedDataset.of(new HttpFile(url), null))
        : open(Path.of(url));
  }

  /** Opens Parquet {@code files} as one table, in the order of their names. */
  public static Snapshot open(List<Path> files) {
    return new Snapshot(
        OpenedDataset.of(FileList.of(files.stream().map(NioFolder::new).toList()), null));
  }

  /** Opens the Delta {@code table} as it was at {@code version}. */
  public static Snapshot open(Path table, long version) {
    return new Snapshot(OpenedDataset.of(new NioFolder(table), version));
  }

  /**
   * Opens a snapshot, but no table, in any store. {@code reader} opens its files, as {@code file ->
   * hadoop.open(new Path(folder, file))} does, and messages call it {@code name}.
   */
  public static Snapshot open(String name, Reader reader) {
    return new Snapshot(OpenedDataset.of(new ReaderFolder(name, reader), null));
  }

  private record ReaderFolder(String name, Reader reader) implements Folder, Serializable {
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
   * Returns the same rows with only these columns, in this order. A table decodes no others, so
   * this can leave out a column that cannot be read. One that is named here is refused at once.
   */
  public Snapshot select(String... columns) {
    OpenedDataset selected = dataset.select(List.of(columns));
    var unused = selected.columns();
    return new Snapshot(selected);
  }

  /**
   * Returns the same rows, with up to {@code bytes} of fetched and decoded blocks cached in a
   * private folder inside {@code folder}. Your JVMs on a machine share it. By default, the cache is
   * among the temporary files, and may take half of that disk's free space.
   */
  public Snapshot withCache(Path folder, long bytes) {
    return new Snapshot(
        dataset.withCache(
            new BlockCache(folder.toString(), Checks.atLeast("The cache's size", bytes, 1))));
  }

  /**
   * Opens this version of a Delta table, or these Parquet files, again, and takes the times with no
   * zone in its partition columns to be in {@code zone}. By default they are in UTC. Give the
   * session time zone of the job that wrote the table.
   */
  public Snapshot withPartitionTimeZone(ZoneId zone) {
    return new Snapshot(dataset.withPartitionTimeZone(zone));
  }

  /**
   * Returns a dataset for each of the {@code fractions}, which add up to 1. Every row is in one of
   * them, the same on any machine and in Python. {@code seed} chooses among the possible splits.
   *
   * <p>Rows with the same values in the columns {@code by} stay in one part, also as the table
   * grows, and the fractions are then shares of the groups. Those columns need not be selected, and
   * this call reads them. With none, rows are dealt one by one.
   */
  public List<Snapshot> split(double[] fractions, long seed, String... by) {
    return dataset.split(fractions, seed, List.of(by)).stream().map(Snapshot::new).toList();
  }

  /** Returns the number of rows. */
  public long rows() {
    return dataset.rows();
  }

  /** Returns the names of the columns. */
  public List<String> columns() {
    return dataset.names();
  }

  /** Returns the kind, dtype and shape of each tensor column. */
  public Map<String, TensorSpec> specs() {
    Map<String, TensorSpec> specs = new LinkedHashMap<>();
    dataset.columns().stream()
        .filter(ColumnType::isTensor)
        .forEach(column -> specs.put(column.name(), column.spec()));
    return specs;
  }

  /** Returns the class names of each column that has some. A label is an index in them. */
  public Map<String, List<String>> classes() {
    return dataset.classes();
  }

  /** Copies the rows with these numbers, from 0, into a batch that you may keep. */
  public Batch get(long... rows) {
    return new Batch(dataset.take(rows));
  }

  @Override
  public String toString() {
    return "Snapshot(%s, %d rows of %s)".formatted(dataset, rows(), columns());
  }
}
