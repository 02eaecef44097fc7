package io.sparktensor.internal.table;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.formats.ForeignJson;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Refuses folders whose files are not all the rows of one table, and only those. */
final class Lookalikes {
  private static final String SPLITS = "dataset_dict.json";
  private static final String ICEBERG = "metadata";
  private static final Pattern MARKER = Pattern.compile("(.*/|)_(started|committed)_(\\w+)");

  /** Only these tables' own logs tell which of their files count. */
  private static final Map<String, String> LOGS =
      Map.of(
          ICEBERG,
          "an Iceberg table",
          ".hoodie",
          "a Hudi table",
          "_spark_metadata",
          "the output of a stream");

  private Lookalikes() {}

  static void refuse(Tree tree, Set<String> names) {
    if (names.contains(SPLITS)) {
      throw new TensorException(
          "%s holds the splits %s. Open the folder of one."
              .formatted(tree, ForeignJson.parse(Requests.text(tree, SPLITS)).path("splits")));
    }
    LOGS.forEach(
        (log, what) -> {
          if (names.stream().anyMatch(name -> isIn(log, name))) {
            throw new TensorException(
                "%s is %s. Read it with Spark, and make a snapshot.".formatted(tree, what));
          }
        });
    refusePartOfTable(tree);
    names.stream()
        .map(MARKER::matcher)
        .filter(Matcher::matches)
        .forEach(m -> refuseStale(tree, m, names));
  }

  private static boolean isIn(String log, String file) {
    return file.startsWith(log + "/") && (!log.equals(ICEBERG) || file.endsWith(".metadata.json"));
  }

  /** The partition folder of a table with a log also holds the files that were removed from it. */
  private static void refusePartOfTable(Tree tree) {
    Tree root = tree;
    while (root != null && root.name().indexOf('=') > 0) {
      root = root.parent();
    }
    if (root != null && !root.equals(tree)) {
      refuseLog(tree, root);
    }
    Tree aroundData = root != null && root.name().equals("data") ? root.parent() : null;
    if (aroundData != null) {
      refuseLog(tree, aroundData);
    }
  }

  private static void refuseLog(Tree part, Tree root) {
    if (hasLog(root, DeltaLog.FOLDER)
        || LOGS.keySet().stream().anyMatch(log -> hasLog(root, log))) {
      throw new TensorException(
          "%s is part of the table %s, of whose files only its log tells which count. Open the table, or make a snapshot of this part."
              .formatted(part, root));
    }
  }

  private static boolean hasLog(Tree root, String log) {
    try {
      return root.files(log).stream().anyMatch(file -> isIn(log, file.name()));
    } catch (IOException e) {
      // The credentials may be for the partition's folder alone.
      return false;
    }
  }

  /** Databricks leaves the files of replaced and failed writes, beside markers that say so. */
  private static void refuseStale(Tree tree, Matcher marker, Set<String> names) {
    String folder = marker.group(1);
    String write = marker.group(3);
    List<String> stale = new ArrayList<>();
    if (marker.group(2).equals("committed")) {
      // As in Python, whatever comes before the JSON is passed over.
      String text = Requests.text(tree, marker.group());
      JsonNode commit =
          Requests.naming(
              tree,
              marker.group(),
              () -> ForeignJson.parse(text.contains("{") ? text.substring(text.indexOf('{')) : ""));
      commit.path("removed").forEach(name -> stale.add(folder + name.asText()));
      stale.removeIf(name -> !names.contains(name));
    } else if (!names.contains(folder + "_committed_" + write)) {
      names.stream()
          .filter(name -> name.startsWith(folder) && name.contains("-tid-" + write + "-"))
          .forEach(stale::add);
    }
    if (!stale.isEmpty()) {
      throw new TensorException(
          "%s holds %s, from a write that was replaced or has not ended. Run VACUUM on it, or read it with Spark and make a snapshot."
              .formatted(tree, stale.get(0)));
    }
  }
}
