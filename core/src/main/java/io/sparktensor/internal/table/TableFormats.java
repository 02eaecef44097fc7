package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Recognizes the format of a table, and opens it as a {@link StoredTable}.
 *
 * <p>To add a format, implement {@link StoredTable} and add a case to {@link #detect}. If its data
 * files are Parquet, extend {@link ParquetTable}, as {@link DeltaTable} does, and remove its log
 * from those that {@link FolderChecks} refuses. Python's {@code _storage/_table_formats.py} needs
 * the same format, with the same identity and blocks.
 */
public final class TableFormats {
  private TableFormats() {}

  /** Opens a folder that holds no snapshot. With no version, it opens the newest. */
  public static StoredTable open(Folder folder, @Nullable Long version) {
    return MissingDependency.needed(folder, () -> detect(folder, version, null, ZoneOffset.UTC));
  }

  /** Opens the rows that a table had at an earlier {@link StoredTable#revision}. */
  public static StoredTable reopen(Folder folder, Revision revision) {
    return MissingDependency.needed(folder, () -> detect(folder, null, revision, ZoneOffset.UTC));
  }

  public static TensorException noVersions(Folder folder) {
    return new TensorException(
        folder + " is no Delta table, so it has no versions. Open it without one.");
  }

  private static StoredTable detect(
      Folder location, @Nullable Long version, @Nullable Revision revision, ZoneId zone) {
    CatalogTables.refuseAddress(location.toString());
    if (location instanceof ZonedFolder zoned) {
      return detect(zoned.folder(), version, revision, zoned.zone());
    }
    if (location instanceof FileList list) {
      return ParquetFolder.of(list.root(), list.found(), true, revision, zone);
    }
    if (location instanceof HttpFile file) {
      if (version != null) {
        throw noVersions(file);
      }
      return file.table();
    }
    if (!(location instanceof ListableFolder folder)) {
      throw new TensorException(
          "%s has no snapshot.json, so it is no snapshot, or one whose job has not ended. Open a table by its java.nio or Hadoop path, which can be listed."
              .formatted(location));
    }

    // A single file is read with no listing, which its reader may have no right to.
    StoredTable single = version == null ? ParquetFiles.single(folder) : null;
    if (single != null) {
      return single;
    }

    // Formats with a log come next: they have versions, and need no listing of the whole folder.
    List<ListableFolder.File> log = RetryingFolder.listing(folder, DeltaLog.FOLDER);
    if (!log.isEmpty()) {
      return DeltaTable.of(folder, log, versionOf(version, revision), zone);
    }
    if (version != null) {
      CatalogTables.refuseIceberg(folder, RetryingFolder.listing(folder, "metadata"));
      throw noVersions(folder);
    }

    // The others are recognized by the names of their files. Plain Parquet is the last resort.
    List<ListableFolder.File> files = RetryingFolder.listing(folder, "");
    CatalogTables.refuseIceberg(folder, files);
    Set<String> names = files.stream().map(ListableFolder.File::name).collect(Collectors.toSet());
    if (names.contains(HuggingFaceFolder.STATE) && names.contains(HuggingFaceFolder.INFO)) {
      return new HuggingFaceFolder(folder);
    }
    return ParquetFiles.open(folder, files, names, revision, zone);
  }

  private static @Nullable Long versionOf(@Nullable Long asked, @Nullable Revision revision) {
    return revision == null ? asked : Long.valueOf(revision.number(1));
  }
}
