package io.sparktensor.internal.table;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.formats.ForeignJson;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableSet;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/**
 * Refuses a folder whose Parquet files would give wrong rows if read as they are, such as a part of
 * a Delta or Iceberg table.
 */
final class FolderChecks {
  private static final String SPLITS = "dataset_dict.json";
  private static final String ICEBERG = "metadata";
  private static final Pattern MARKER = Pattern.compile("(.*/|)_(started|committed)_(\\w+)");
  private static final Pattern WRITE = Pattern.compile("-tid-(\\w+)(?=-)");

  /** Only these tables' own logs tell which of their files count. */
  private static final Map<String, String> LOGS =
      Map.of(
          DeltaLog.FOLDER,
          "a Delta table",
          ICEBERG,
          "an Iceberg table",
          ".hoodie",
          "a Hudi table",
          "_spark_metadata",
          "the output of a stream");

  private static final Pattern IN_LOG =
      Pattern.compile(
          LOGS.keySet().stream()
              .map(Pattern::quote)
              .collect(Collectors.joining("|", "((?:.*?/)??)(", ")(/|$)")));

  /** Iceberg keeps its files in "data", and Delta may in folders of two random characters. */
  private static final Pattern INNER = Pattern.compile("data|[A-Za-z0-9]{2}");

  private FolderChecks() {}

  static void refuseOtherTables(ListableFolder folder, Set<String> names) {
    if (names.contains(SPLITS)) {
      JsonNode splits = RetryingFolder.parsed(folder, SPLITS, ForeignJson::parse).path("splits");
      throw new TensorException(
          "%s holds the splits %s. Open the folder of one.".formatted(folder, splits));
    }
    LOGS.forEach(
        (log, what) -> {
          if (names.stream().anyMatch(name -> name.startsWith(log) && isIn(log, name))) {
            throw new TensorException(
                "%s is %s. Read it with Spark, and make a snapshot.".formatted(folder, what));
          }
        });
  }

  private static boolean isIn(String log, String file) {
    boolean iceberg = ("/" + log).endsWith("/" + ICEBERG);
    return file.startsWith(log + "/") && (!iceberg || file.endsWith(".metadata.json"));
  }

  /**
   * Refuses files that belong to a table with a log, since such a table keeps files that were
   * removed from it.
   *
   * @param seen the names of all files and folders that were listed
   */
  static void refusePartOfTable(ListableFolder folder, Set<String> seen, Set<String> files) {
    Set<String> asked = new HashSet<>();
    List<String> suspects = containing(seen, LOGS.keySet());
    NavigableSet<String> sorted = new TreeSet<>(suspects.isEmpty() ? Set.of() : files);
    for (String name : suspects) {
      Matcher log = IN_LOG.matcher(name);
      if (log.lookingAt() && asked.add(log.group(1) + log.group(2))) {
        Optional<String> file = under(sorted, log.group(1)).stream().findFirst();
        if (file.isPresent() && hasLog(folder, log.group(1) + log.group(2))) {
          throw partOfTable(folder + "/" + file.get(), folder + "/" + log.group(1));
        }
      }
    }
    ListableFolder root = folder;
    while (root != null && root.name().indexOf('=') > 0) {
      root = root.parent();
    }
    if (root != null && !root.equals(folder)) {
      refuseLog(folder, root);
    }
    ListableFolder around =
        root != null && INNER.matcher(root.name()).matches() ? root.parent() : null;
    if (around != null) {
      refuseLog(folder, around);
    }
  }

  /** Returns the few names that a pattern must be tried on, which would be slow for all. */
  private static List<String> containing(Set<String> names, Set<String> words) {
    Set<String> found = new TreeSet<>();
    for (String word : words) {
      for (String name : names) {
        if (name.contains(word)) {
          found.add(name);
        }
      }
    }
    return List.copyOf(found);
  }

  private static Set<String> under(NavigableSet<String> files, String prefix) {
    return files.subSet(prefix, prefix + Character.MAX_VALUE);
  }

  private static void refuseLog(ListableFolder part, ListableFolder root) {
    if (LOGS.keySet().stream().anyMatch(log -> hasLog(root, log))) {
      throw partOfTable(part.toString(), root.toString());
    }
  }

  private static TensorException partOfTable(String part, String table) {
    return new TensorException(
        "%s is part of the table %s, of whose files only its log tells which count. Open the table, or make a snapshot of this part."
            .formatted(part, table));
  }

  private static boolean hasLog(ListableFolder root, String log) {
    return RetryingFolder.request(
        root,
        "The listing",
        () -> {
          try {
            return root.files(log).stream().anyMatch(file -> isIn(log, file.name()));
          } catch (IOException e) {
            if (Retries.isOutage(e, true)) {
              throw e;
            }
            // The credentials may be for the inner folder alone.
            return false;
          }
        });
  }

  /** Databricks leaves the files of replaced and failed writes, beside markers that say so. */
  static void refuseStaleFiles(ListableFolder folder, Set<String> seen, Set<String> files) {
    List<Matcher> markers =
        containing(seen, Set.of("_started_", "_committed_")).stream()
            .map(MARKER::matcher)
            .filter(Matcher::matches)
            .toList();
    if (markers.isEmpty()) {
      return;
    }
    Map<String, NavigableSet<String>> byWrite = new HashMap<>();
    for (String name : files) {
      for (Matcher write = WRITE.matcher(name); write.find(); ) {
        byWrite.computeIfAbsent(write.group(1), unused -> new TreeSet<>()).add(name);
      }
    }
    Function<Matcher, Collection<String>> staleFiles =
        marker -> {
          String prefix = marker.group(1);
          String write = marker.group(3);
          if (marker.group(2).equals("committed")) {
            return removed(folder, marker.group(), prefix).stream()
                .filter(files::contains)
                .toList();
          }
          return seen.contains(prefix + "_committed_" + write)
              ? Set.of()
              : under(byWrite.getOrDefault(write, new TreeSet<>()), prefix);
        };
    for (Collection<String> stale : RetryingFolder.inParallel(markers, staleFiles)) {
      if (!stale.isEmpty()) {
        throw new TensorException(
            "%s holds %s, from a write that was replaced or has not ended. Run VACUUM on it, or read it with Spark and make a snapshot."
                .formatted(folder, stale.iterator().next()));
      }
    }
  }

  private static List<String> removed(ListableFolder folder, String marker, String prefix) {
    // As in Python, whatever comes before the JSON is passed over.
    JsonNode commit =
        RetryingFolder.parsed(
            folder, marker, text -> ForeignJson.parse(text.replaceFirst("^[^{]*", "")));
    List<String> names = new ArrayList<>();
    commit.path("removed").forEach(name -> names.add(prefix + name.asText()));
    return names;
  }
}
