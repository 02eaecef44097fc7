package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Finds the Parquet files that a path stands for: one file, a glob, or the files of a folder. */
final class ParquetFiles {
  private static final Set<String> PARQUET = Set.of(".parquet", ".parq", ".pq");

  private ParquetFiles() {}

  /** Opens a path that is one file, and returns null for any other. */
  static @Nullable StoredTable single(ListableFolder path) {
    ListableFolder parent = path.parent();
    if (parent == null) {
      return null;
    }
    Optional<ListableFolder.File> file =
        RetryingFolder.request(
            parent,
            path.name(),
            () -> {
              try {
                return Optional.ofNullable(parent.file(path.name()));
              } catch (IOException e) {
                if (!Retries.isFinal(e)) {
                  throw e;
                }
                // The credentials may be for what is inside a folder alone.
                return Optional.empty();
              }
            });
    // Some stores mark a folder by an empty file of its name.
    return file.filter(found -> found.size() > 0)
        .map(found -> ParquetFolder.of(parent, List.of(found), true, null, ZoneOffset.UTC))
        .orElse(null);
  }

  /** Opens a folder or a glob as one table, or refuses it. {@code files} is its listing. */
  static StoredTable open(
      ListableFolder folder,
      List<ListableFolder.File> files,
      Set<String> names,
      @Nullable Revision revision,
      ZoneId zone) {
    if (files.isEmpty() && folder.parent() != null && Globs.isGlob(folder)) {
      return ofGlob(folder, revision, zone);
    }
    FolderChecks.refuseOtherTables(folder, names);
    List<ListableFolder.File> found = parquetFiles(folder, files, names);
    if (found.isEmpty()) {
      throw nothingIn(folder, files);
    }
    FileNames.refuseSplits(folder, found);
    return ParquetFolder.of(folder, found, false, revision, zone);
  }

  private static StoredTable ofGlob(
      ListableFolder pattern, @Nullable Revision revision, ZoneId zone) {
    Globs.Matches matches = Globs.expand(pattern);
    List<ListableFolder.File> found = parquetFiles(matches.root(), matches.files(), matches.seen());
    if (found.isEmpty()) {
      throw new TensorException(
          "%s is missing or empty, and as a glob it matches no Parquet file. Check it against the names in %s."
              .formatted(pattern, matches.root()));
    }
    return ParquetFolder.of(matches.root(), found, true, revision, zone);
  }

  /** Returns those that are Parquet, unless they are not the rows of one table. */
  private static List<ListableFolder.File> parquetFiles(
      ListableFolder folder, List<ListableFolder.File> files, Set<String> seen) {
    List<ListableFolder.File> visible =
        files.stream().filter(file -> !isHidden(file.name())).toList();
    // Some writers use other extensions, or none. One file of each is probed.
    Map<String, ListableFolder.File> samples = new HashMap<>();
    visible.stream()
        .filter(file -> file.size() > 0 && !PARQUET.contains(kind(file)))
        .forEach(file -> samples.put(kind(file), file));
    Set<String> kinds = new HashSet<>(PARQUET);
    kinds.addAll(
        RetryingFolder.inParallel(
            List.copyOf(samples.values()),
            file -> startsAsParquet(folder, file) ? kind(file) : ""));
    List<ListableFolder.File> found =
        visible.stream().filter(file -> kinds.contains(kind(file))).toList();
    Set<String> names = new LinkedHashSet<>(found.stream().map(ListableFolder.File::name).toList());
    FolderChecks.refusePartOfTable(folder, seen, names);
    FolderChecks.refuseStaleFiles(folder, seen, names);
    FileNames.refuseCopies(folder, visible.stream().map(ListableFolder.File::name).toList(), names);
    FileNames.refusePlaceholders(folder, seen, found);
    return found;
  }

  private static String kind(ListableFolder.File file) {
    String name = file.name();
    int dot = name.lastIndexOf('.');
    boolean hasExtension = dot > name.lastIndexOf('/') && dot < name.length() - 1;
    return hasExtension ? name.substring(dot).toLowerCase(Locale.ROOT) : name;
  }

  /** Spark skips these names, but for a partition column that starts with an underscore. */
  private static boolean isHidden(String name) {
    for (String part : name.split("/", -1)) {
      if (part.startsWith(".") || (part.startsWith("_") && !part.contains("="))) {
        return true;
      }
    }
    return false;
  }

  private static boolean startsAsParquet(ListableFolder folder, ListableFolder.File file) {
    ByteBuffer magic = StandardCharsets.US_ASCII.encode("PAR1");
    return file.size() >= magic.remaining()
        && RetryingFolder.read(
                folder, file, file.name(), bytes -> bytes.header(0, magic.remaining()))
            .equals(magic);
  }

  private static TensorException nothingIn(ListableFolder folder, List<ListableFolder.File> files) {
    if (files.stream().anyMatch(file -> file.name().startsWith("_blocks/"))) {
      return new TensorException(
          folder
              + " has blocks and no snapshot.json: its job is still running, or has failed. Wait for it, or write the snapshot again.");
    }
    return new TensorException(
        "%s has no snapshot.json and no table: it %s. Give a snapshot, Parquet files, a Delta table, or a folder from save_to_disk."
            .formatted(
                folder,
                files.isEmpty()
                    ? "is missing or empty"
                    : "holds only files such as " + files.get(0).name()));
  }
}
