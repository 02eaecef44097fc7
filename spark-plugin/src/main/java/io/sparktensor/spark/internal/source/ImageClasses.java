package io.sparktensor.spark.internal.source;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * The classes of an image folder. A subpath is the list of folders between that one and a file.
 *
 * @param names a label is an index into these
 * @param bySubpath the class of each subpath that has one
 */
record ImageClasses(List<String> names, Map<List<String>, String> bySubpath) {
  /**
   * Takes each class from the first level of folders that tells images apart, and is not one of
   * splits.
   *
   * @param known the classes of other splits, which keep their numbers
   */
  static ImageClasses inferred(Set<List<String>> subpaths, List<String> known) {
    int level = classLevel(subpaths, Set.copyOf(known));
    Map<List<String>, String> bySubpath = new HashMap<>();
    subpaths.stream()
        .filter(subpath -> subpath.size() > level)
        .forEach(subpath -> bySubpath.put(subpath, subpath.get(level)));
    Set<String> names = new LinkedHashSet<>(known);
    int splits = splitLevel(subpaths);
    Comparator<List<String>> bySplit =
        Comparator.comparing(
            subpath -> splits < 0 ? null : SplitName.of(subpath.get(splits)).orElse(null),
            Comparator.nullsLast(SplitName.ORDER));
    bySubpath.keySet().stream()
        .sorted(bySplit.thenComparing(subpath -> subpath.get(level)))
        .forEach(subpath -> names.add(subpath.get(level)));
    return new ImageClasses(List.copyOf(names), bySubpath);
  }

  /** Returns the one class of a folder that has no subfolders of images: its own name. */
  static ImageClasses single(String root) {
    return new ImageClasses(List.of(root), Map.of(List.of(), root));
  }

  /** Takes each class from the outermost folder that has one of the names. */
  static ImageClasses named(
      Set<List<String>> subpaths, String root, List<String> names, Media media) {
    Set<String> wanted = Set.copyOf(names);
    int first = splitLevel(subpaths) + 1;
    Map<List<String>, String> bySubpath = new HashMap<>();
    for (List<String> subpath : subpaths) {
      subpath.stream()
          .skip(first)
          .filter(wanted::contains)
          .findFirst()
          .ifPresent(name -> bySubpath.put(subpath, name));
    }
    if (bySubpath.isEmpty() && wanted.contains(root) && SplitName.of(root).isEmpty()) {
      subpaths.forEach(subpath -> bySubpath.put(subpath, root));
    }
    int level = classLevel(subpaths, wanted);
    List<String> others =
        subpaths.stream()
            .filter(subpath -> subpath.size() > level && !bySubpath.containsKey(subpath))
            .map(subpath -> String.join("/", subpath))
            .sorted()
            .toList();
    if (!others.isEmpty()) {
      throw new TensorException(
          "The %s in %s are in none of the classes %s. Add their class to classes, or move them."
              .formatted(media.plural(), Checks.quoted(others), Checks.quoted(names)));
    }
    return new ImageClasses(names, bySubpath);
  }

  /**
   * Returns the depth of the class folders. It skips splits, and folders that hold everything, as
   * {@code images/} may.
   */
  private static int classLevel(Set<List<String>> subpaths, Set<String> known) {
    int first = splitLevel(subpaths) + 1;
    for (int level = first; ; level++) {
      Set<String> names = namesAt(subpaths, level);
      if (names.size() > 1 || names.stream().anyMatch(known::contains)) {
        return level;
      }
      if (!onlyWraps(subpaths, level)) {
        return first;
      }
    }
  }

  /** Returns the level whose folders are splits with classes in them, or -1. */
  private static int splitLevel(Set<List<String>> subpaths) {
    for (int level = 0; !namesAt(subpaths, level + 1).isEmpty(); level++) {
      Set<String> names = namesAt(subpaths, level);
      if (areSplits(names)) {
        return level;
      }
      if (names.size() > 1 || !onlyWraps(subpaths, level)) {
        break;
      }
    }
    return -1;
  }

  /**
   * Returns whether folders are splits. One such word is not enough, since classes have names such
   * as {@code bullet_train} and {@code test_tube}.
   */
  private static boolean areSplits(Collection<String> names) {
    List<SplitName> splits = new ArrayList<>();
    names.stream().map(SplitName::of).flatMap(Optional::stream).forEach(splits::add);
    return names.size() == 1
        ? splits.size() == 1 && splits.get(0).rest().isEmpty()
        : 2 * splits.size() > names.size()
            && splits.stream().map(SplitName::role).distinct().count() > 1;
  }

  /** Returns whether the folders of a level have folders in them, and no images of their own. */
  private static boolean onlyWraps(Set<List<String>> subpaths, int level) {
    return !namesAt(subpaths, level + 1).isEmpty()
        && subpaths.stream().noneMatch(subpath -> subpath.size() == level + 1);
  }

  private static Set<String> namesAt(Set<List<String>> subpaths, int level) {
    return subpaths.stream()
        .filter(subpath -> subpath.size() > level)
        .map(subpath -> subpath.get(level))
        .collect(Collectors.toSet());
  }
}
