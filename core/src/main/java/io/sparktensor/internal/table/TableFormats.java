package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Tells what a folder holds that is no snapshot. */
public final class TableFormats {
  private static final Set<String> PARQUET = Set.of(".parquet", ".parq", ".pq");

  /** Spark skips these names, but for a partition column that starts with an underscore. */
  private static final Pattern HIDDEN = Pattern.compile("(^|/)(\\.|_[^/=]*(/|$))");

  private static final Pattern EXTENSION = Pattern.compile("\\.[^./]+$");

  private TableFormats() {}

  /** With no version, a Delta table's is the newest. */
  public static StoredTable open(ListableFolder tree, @Nullable Long version) {
    return MissingDependency.needed(tree, () -> find(tree, version));
  }

  public static TensorException noVersions(Folder folder) {
    return new TensorException(
        folder + " is no Delta table, so it has no versions. Open it without one.");
  }

  private static StoredTable find(ListableFolder tree, @Nullable Long version) {
    List<ListableFolder.File> log = RetryingFolder.listing(tree, DeltaLog.FOLDER);
    if (!log.isEmpty()) {
      return DeltaTable.of(tree, log, version);
    }
    if (version != null) {
      throw noVersions(tree);
    }
    if (tree instanceof FileList list) {
      return ParquetFolder.of(list.root(), list.found(), true);
    }
    List<ListableFolder.File> files = RetryingFolder.listing(tree, "");
    Set<String> names = files.stream().map(ListableFolder.File::name).collect(Collectors.toSet());
    if (names.contains(HuggingFaceFolder.STATE) && names.contains(HuggingFaceFolder.INFO)) {
      return new HuggingFaceFolder(tree);
    }
    ListableFolder parent = tree.parent();
    if (files.isEmpty() && parent != null) {
      Optional<ListableFolder.File> single =
          RetryingFolder.naming(
              parent, tree.name(), () -> Optional.ofNullable(parent.file(tree.name())));
      if (single.isPresent()) {
        return ParquetFolder.of(parent, List.of(single.get()), false);
      }
      if (Globs.isGlob(tree)) {
        return ofGlob(tree);
      }
    }
    FolderChecks.refuseOtherTables(tree, names);
    List<ListableFolder.File> found = parquetFiles(tree, files, names);
    if (found.isEmpty()) {
      throw nothingIn(tree, files);
    }
    FileNames.refuseSplits(tree, found);
    return ParquetFolder.of(tree, found, false);
  }

  private static StoredTable ofGlob(ListableFolder pattern) {
    Globs.Matches matches = Globs.expand(pattern);
    List<ListableFolder.File> found = parquetFiles(matches.root(), matches.files(), matches.seen());
    if (found.isEmpty()) {
      throw new TensorException(
          "%s is missing or empty, and as a glob it matches no Parquet file. Check it against the names in %s."
              .formatted(pattern, matches.root()));
    }
    return ParquetFolder.of(matches.root(), found, true);
  }

  /** Returns those that are Parquet, unless they are not the rows of one table. */
  private static List<ListableFolder.File> parquetFiles(
      ListableFolder tree, List<ListableFolder.File> files, Set<String> seen) {
    List<ListableFolder.File> visible =
        files.stream().filter(file -> !HIDDEN.matcher(file.name()).find()).toList();
    // Some writers use other extensions, or none. One file answers for all of an extension.
    Map<String, ListableFolder.File> samples = new HashMap<>();
    visible.stream()
        .filter(file -> file.size() > 0 && !PARQUET.contains(kind(file)))
        .forEach(file -> samples.put(kind(file), file));
    Set<String> kinds = new HashSet<>(PARQUET);
    kinds.addAll(
        RetryingFolder.each(
            List.copyOf(samples.values()), file -> startsAsParquet(tree, file) ? kind(file) : ""));
    List<ListableFolder.File> found =
        visible.stream().filter(file -> kinds.contains(kind(file))).toList();
    Set<String> names = new LinkedHashSet<>(found.stream().map(ListableFolder.File::name).toList());
    FolderChecks.refusePartOfTable(tree, seen, names);
    FolderChecks.refuseStaleFiles(tree, seen, names);
    FileNames.refuseCopies(tree, visible.stream().map(ListableFolder.File::name).toList(), names);
    return found;
  }

  private static String kind(ListableFolder.File file) {
    Matcher extension = EXTENSION.matcher(file.name());
    return extension.find() ? extension.group().toLowerCase(Locale.ROOT) : file.name();
  }

  private static boolean startsAsParquet(ListableFolder tree, ListableFolder.File file) {
    ByteBuffer magic = StandardCharsets.US_ASCII.encode("PAR1");
    return file.size() >= magic.remaining()
        && RetryingFolder.read(tree, file, file.name(), bytes -> bytes.header(0, magic.remaining()))
            .equals(magic);
  }

  private static TensorException nothingIn(ListableFolder tree, List<ListableFolder.File> files) {
    if (files.stream().anyMatch(file -> file.name().startsWith("_blocks/"))) {
      return new TensorException(
          tree
              + " has blocks and no snapshot.json: its job is still running, or has failed. Wait for it, or write the snapshot again.");
    }
    return new TensorException(
        "%s has no snapshot.json and no table: it %s. Give a snapshot, Parquet files, a Delta table, or a folder from save_to_disk."
            .formatted(
                tree,
                files.isEmpty()
                    ? "is missing or empty"
                    : "holds only files such as " + files.get(0).name()));
  }
}
