package io.sparktensor.internal.table;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.TensorException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A Delta table's state at one version.
 *
 * @param adds its files in the order of their paths, which does not depend on where the table lies
 */
record DeltaLog(long version, JsonNode metadata, List<Add> adds) {
  static final String FOLDER = "_delta_log";
  static final String THROUGH_SPARK = "Read it with Spark, and make a snapshot of that.";
  private static final Pattern FILE =
      Pattern.compile(
          FOLDER
              + "/0(?<version>\\d{19})\\.(?:(?<commit>json)"
              + "|checkpoint(?:\\.\\d+\\.(?<parts>\\d{1,10})|\\.[-\\w]+)?\\.(?:json|parquet))");

  private static final int READER_VERSION = 3;

  /** The last three only add types, and a column that cannot be read is refused once it is used. */
  private static final Set<String> FEATURES =
      Set.of(
          "columnMapping",
          "deletionVectors",
          "timestampNtz",
          "v2Checkpoint",
          "vacuumProtocolCheck",
          "typeWidening",
          "variantType",
          "variantShredding",
          "geospatial");

  /**
   * One of the table's data files.
   *
   * @param path with no escapes. It is from the table's folder, or absolute
   * @param deletionVector an object, or else the file has none
   */
  record Add(String path, long size, JsonNode partition, JsonNode deletionVector) {
    static Add of(JsonNode action) {
      return new Add(
          Partitions.unquoted(action.path("path").asText()),
          action.path("size").asLong(),
          action.path("partitionValues"),
          action.path("deletionVector"));
    }

    /** Identifies a logical file, which is a data file with one deletion vector or none. */
    List<String> key() {
      return List.of(
          Locations.canonical(path),
          deletionVector.path("storageType").asText(""),
          deletionVector.path("pathOrInlineDv").asText(""),
          deletionVector.path("offset").asText(""));
    }
  }

  /** Identifies a checkpoint. The name is empty for one in several parts. */
  private record Checkpoint(long version, long parts, String name) {}

  /** Replays the last whole checkpoint and the commits after it. With no version, the newest. */
  static DeltaLog replay(
      ListableFolder folder, List<ListableFolder.File> log, @Nullable Long asked) {
    TreeMap<Long, String> commits = new TreeMap<>();
    Map<Checkpoint, List<String>> checkpoints = new LinkedHashMap<>();
    for (ListableFolder.File file : log) {
      Matcher name = FILE.matcher(file.name());
      if (name.matches()) {
        long version = Long.parseUnsignedLong(name.group("version"));
        String parts = name.group("parts");
        if (name.group("commit") != null) {
          commits.put(version, file.name());
        } else if (file.size() > 0) {
          // A writer that fails may leave a checkpoint of no bytes.
          checkpoints
              .computeIfAbsent(
                  parts == null
                      ? new Checkpoint(version, 1, file.name())
                      : new Checkpoint(version, Long.parseLong(parts), ""),
                  unused -> new ArrayList<>())
              .add(file.name());
        }
      }
    }
    TreeMap<Long, List<String>> whole = new TreeMap<>();
    checkpoints.forEach(
        (checkpoint, names) -> {
          if (names.size() == checkpoint.parts()) {
            whole.put(checkpoint.version(), names);
          }
        });
    long newest =
        Stream.concat(commits.keySet().stream(), whole.keySet().stream()).reduce(0L, Math::max);
    long version = asked == null ? newest : asked;
    long base = Objects.requireNonNullElse(whole.floorKey(version), -1L);
    Collection<String> later = commits.subMap(base, false, version, true).values();
    if (later.size() != version - base) {
      throw refusal(
          folder,
          "has no whole log for version " + version,
          "Its newest is %d, and old ones expire.".formatted(newest));
    }
    List<String> names = new ArrayList<>(whole.getOrDefault(base, List.of()));
    names.addAll(later);
    return after(
        folder, version, RetryingFolder.inParallel(names, name -> DeltaActions.of(folder, name)));
  }

  private static DeltaLog after(ListableFolder folder, long version, List<List<JsonNode>> files) {
    Map<List<String>, Add> adds = new LinkedHashMap<>();
    JsonNode protocol = null;
    JsonNode metadata = null;
    for (List<JsonNode> actions : files) {
      actions.stream()
          .filter(action -> action.hasNonNull("remove"))
          .forEach(action -> adds.remove(Add.of(action.path("remove")).key()));
      for (JsonNode action : actions) {
        if (action.hasNonNull("add")) {
          Add add = Add.of(action.path("add"));
          // The newest must come last.
          adds.remove(add.key());
          adds.put(add.key(), add);
        }
        protocol = action.hasNonNull("protocol") ? action.path("protocol") : protocol;
        metadata = action.hasNonNull("metaData") ? action.path("metaData") : metadata;
      }
    }
    if (protocol == null || metadata == null || !metadata.hasNonNull("schemaString")) {
      throw refusal(folder, "has no protocol or metadata in its log", "Copy it again.");
    }
    check(folder, protocol);
    // A data file counts once, with its newest deletion vector.
    Map<String, Add> newest = new HashMap<>();
    adds.forEach((key, add) -> newest.put(key.get(0), add));
    Comparator<Add> byPath = Comparator.comparing(Add::path, RetryingFolder.BY_NAME);
    return new DeltaLog(version, metadata, newest.values().stream().sorted(byPath).toList());
  }

  private static void check(ListableFolder folder, JsonNode protocol) {
    Set<String> unknown = new TreeSet<>();
    protocol
        .path("readerFeatures")
        .forEach(feature -> unknown.add(feature.asText().replaceFirst("-preview$", "")));
    unknown.removeAll(FEATURES);
    long reader = protocol.path("minReaderVersion").asLong();
    if (reader > READER_VERSION || !unknown.isEmpty()) {
      Object needs = unknown.isEmpty() ? "reader version " + reader : unknown;
      throw refusal(folder, "needs " + needs, THROUGH_SPARK);
    }
  }

  static TensorException vacuumed() {
    return new TensorException("It is missing, as after a VACUUM. Open a later version.");
  }

  static TensorException refusal(ListableFolder folder, String problem, String remedy) {
    return new TensorException("The Delta table %s %s. %s".formatted(folder, problem, remedy));
  }
}
