package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.SortedSet;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** Refuses file names that show duplicates, unfinished copies, or both train and test splits. */
final class FileNames {
  // Hugging Face names a shard so, and else tells a split by one of these words.
  private static final Pattern SHARD =
      Pattern.compile("(\\w++(?:\\.\\w++)*)-\\d{5}-of-(\\d{5})(?!\\d)");
  private static final Pattern SPLIT =
      Pattern.compile(
          "(?i)(?<![a-z])(train(?:ing)?|test(?:ing)?|val(?:id|idation)?|dev|eval(?:uation)?)(?![a-z])");

  /** The suffixes that cloud tools, Hadoop and browsers give a file while they copy it. */
  private static final Pattern UNFINISHED =
      Pattern.compile(
          "(?i)\\.(parquet|parq|pq)(_\\.gstmp|\\.((?!\\d+$)[0-9a-f]{8}|_COPYING_|part|partial|tmp"
              + "|incomplete|crdownload|download|aria2))$");

  /** What browsers and file managers add to the name of a second copy. */
  private static final Pattern COPY =
      Pattern.compile("(?i)( ?\\((copy|\\d+)\\)| copy( \\d+)?| - copy( \\(\\d+\\))?)(?=\\.[^/]*$)");

  private static final String REMEDY =
      "Finish or delete it, or choose the files with a glob such as *.parquet.";

  private FileNames() {}

  /** A download that has not ended may lack rows, and a copy beside its file would repeat them. */
  static void refuseCopies(ListableFolder folder, Collection<String> visible, Set<String> files) {
    for (String name : visible) {
      if (!name.endsWith(".parquet") && UNFINISHED.matcher(name).find()) {
        throw new TensorException(
            "%s holds %s, which is an unfinished copy. %s".formatted(folder, name, REMEDY));
      }
    }
    for (String name : files) {
      // The patterns are slow, so plain tests pass over most names.
      boolean suspect = name.contains(" ") || name.contains("(");
      String plain = suspect ? COPY.matcher(name).replaceAll("") : name;
      if (!plain.equals(name) && files.contains(plain)) {
        throw new TensorException(
            "%s holds %s, which is named as a copy of %s. Delete it, or choose the files with a glob or a list."
                .formatted(folder, name, plain));
      }
      for (String original : withoutSuffixes(name)) {
        if (files.contains(original)) {
          throw new TensorException(
              "%s holds %s, a copy of %s. %s".formatted(folder, name, original, REMEDY));
        }
      }
    }
  }

  /** Some downloads make an empty file first, and write beside it. A glob may match only that. */
  static void refusePlaceholders(
      ListableFolder folder, Set<String> seen, List<ListableFolder.File> files) {
    Set<String> empty =
        files.stream()
            .filter(file -> file.size() == 0)
            .map(ListableFolder.File::name)
            .collect(Collectors.toSet());
    for (String name : empty.isEmpty() ? Set.<String>of() : seen) {
      Matcher suffix = UNFINISHED.matcher(name);
      if (suffix.find() && empty.contains(name.substring(0, suffix.end(1)))) {
        throw new TensorException(
            "%s holds %s, which is an unfinished copy of the empty %s. Finish it, or delete both."
                .formatted(folder, name, name.substring(0, suffix.end(1))));
      }
    }
  }

  /** Skips files of no bytes, as Spark does, unless they should have had rows. */
  static List<ListableFolder.File> withoutEmptyFiles(
      ListableFolder folder, List<ListableFolder.File> files) {
    List<ListableFolder.File> found = files.stream().filter(file -> file.size() > 0).toList();
    for (ListableFolder.File file : files) {
      if (file.size() == 0 && (found.isEmpty() || SHARD.matcher(last(file.name())).lookingAt())) {
        throw new TensorException(
            "%s in %s has no bytes, as after a write or a download that has not ended. Copy or write it again."
                .formatted(file.name(), folder));
      }
    }
    return found;
  }

  /** Returns the words of a name that tell a split, such as "train". */
  static String splitsIn(String name) {
    return SPLIT.matcher(name).results().map(MatchResult::group).collect(Collectors.joining("-"));
  }

  /** Returns the split that a file's own name shows, or "". */
  static String splitOf(String file) {
    String name = last(file);
    if (!mayNameSplit(name)) {
      return "";
    }
    Matcher shard = SHARD.matcher(name);
    return shard.lookingAt() ? shard.group(1) : splitsIn(name);
  }

  private static String last(String path) {
    return path.substring(path.lastIndexOf('/') + 1);
  }

  /** Returns the name up to each "." or "_." in its last part, and up to a final "~". */
  private static List<String> withoutSuffixes(String name) {
    List<String> found = new ArrayList<>();
    int start = name.lastIndexOf('/') + 1;
    for (int dot = name.indexOf('.', start); dot >= 0; dot = name.indexOf('.', dot + 1)) {
      if (name.startsWith("_", dot - 1)) {
        found.add(name.substring(0, dot - 1));
      }
      found.add(name.substring(0, dot));
    }
    if (name.endsWith("~")) {
      found.add(name.substring(0, name.length() - 1));
    }
    return found;
  }

  /** Every name that SHARD or SPLIT matches has one of these words. */
  private static boolean mayNameSplit(String name) {
    String lower = name.toLowerCase(Locale.ROOT);
    for (String word : List.of("-of-", "train", "test", "val", "dev")) {
      if (lower.contains(word)) {
        return true;
      }
    }
    return false;
  }

  /** Files in different folders are told apart by their partitions. */
  static void refuseSplits(ListableFolder folder, List<ListableFolder.File> files) {
    // For each folder and split, the numbers of shards that its files say it has.
    Map<String, Map<String, SortedSet<String>>> folders = new TreeMap<>();
    Map<String, Integer> shards = new TreeMap<>();
    for (ListableFolder.File file : files) {
      int start = file.name().lastIndexOf('/') + 1;
      String name = file.name().substring(start);
      if (!mayNameSplit(name)) {
        continue;
      }
      Matcher shard = SHARD.matcher(name);
      boolean isShard = shard.lookingAt();
      shards.merge(file.name().substring(0, start), isShard ? 1 : 0, Integer::sum);
      String split = isShard ? shard.group(1) : splitsIn(name);
      if (!split.isEmpty()) {
        Set<String> counts =
            folders
                .computeIfAbsent(file.name().substring(0, start), unused -> new TreeMap<>())
                .computeIfAbsent(split, unused -> new TreeSet<>());
        counts.addAll(isShard ? Set.of(shard.group(2)) : Set.of());
      }
    }
    folders.forEach(
        (prefix, splits) ->
            refuseSplits(folder + "/" + prefix, splits, shards.getOrDefault(prefix, 0)));
  }

  private static void refuseSplits(
      String prefix, Map<String, SortedSet<String>> splits, int shards) {
    String first = splits.keySet().iterator().next();
    if (splits.size() > 1) {
      String example = splits.containsKey("train") ? "train" : first.replace('-', '*');
      throw new TensorException(
          "%s holds the splits %s. Choose one with a glob, such as %s*%s*, or with a list of files."
              .formatted(prefix, splits.keySet(), prefix, example));
    }
    SortedSet<String> counts = splits.values().iterator().next();
    if (counts.size() > 1) {
      throw new TensorException(
          "%s holds \"%s\" in %d and in %d shards. Choose one set with a glob, such as %s*-of-%s*."
              .formatted(
                  prefix,
                  first,
                  Integer.parseInt(counts.first()),
                  Integer.parseInt(counts.last()),
                  prefix,
                  counts.first()));
    }
    if (!counts.isEmpty() && shards < Integer.parseInt(counts.first())) {
      throw new TensorException(
          "%s holds %d of the %d shards of \"%s\". Add the others, or open these alone with a glob, such as %s*-of-*."
              .formatted(prefix, shards, Integer.parseInt(counts.first()), first, prefix));
    }
  }
}
