package io.sparktensor.internal.table;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.TensorException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A Delta table's state at one version.
 *
 * @param adds the action that added each of its files, by their names
 */
record DeltaLog(
    long version, JsonNode protocol, JsonNode metadata, SortedMap<String, JsonNode> adds) {
  static final String FOLDER = "_delta_log";
  static final String THROUGH_SPARK = "Read it with Spark, and make a snapshot of that.";
  private static final Pattern FILE =
      Pattern.compile(
          FOLDER
              + "/0(?<version>\\d{19})\\.(?:(?<commit>json)"
              + "|checkpoint(?:\\.\\d+\\.(?<parts>\\d{1,10})|\\.[-\\w]+)?\\.(?:json|parquet))");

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
        } else {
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
    SortedMap<String, JsonNode> adds = new TreeMap<>(RetryingFolder.BY_NAME);
    JsonNode protocol = null;
    JsonNode metadata = null;
    for (List<JsonNode> actions : files) {
      // Removals first: a commit removes and adds one path to change its deletion vector.
      actions.stream()
          .filter(action -> action.hasNonNull("remove"))
          .forEach(action -> adds.remove(path(action.path("remove"))));
      for (JsonNode action : actions) {
        if (action.hasNonNull("add")) {
          adds.put(path(action.path("add")), action.path("add"));
        }
        protocol = action.hasNonNull("protocol") ? action.path("protocol") : protocol;
        metadata = action.hasNonNull("metaData") ? action.path("metaData") : metadata;
      }
    }
    if (protocol == null || metadata == null) {
      throw refusal(folder, "has no protocol or metadata in its log", "Copy it again.");
    }
    return new DeltaLog(version, protocol, metadata, adds);
  }

  private static String path(JsonNode action) {
    return Partitions.unquoted(action.path("path").asText());
  }

  static TensorException refusal(ListableFolder folder, String problem, String remedy) {
    return new TensorException("The Delta table %s %s. %s".formatted(folder, problem, remedy));
  }
}
