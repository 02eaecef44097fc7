package io.sparktensor.internal.table;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.regex.PatternSyntaxException;
import java.util.stream.Stream;

/** Finds the files that a glob names, by the rules of Python's {@code _globs.py}. */
final class Globs {
  private static final Pattern WILDCARD = Pattern.compile("[*?\\[{]");
  private static final Pattern BRACES = Pattern.compile("\\{([^{}]*)}");
  private static final Pattern TOKEN = Pattern.compile("\\[([!^]?+)(.[^\\]]*)]|.", Pattern.DOTALL);

  /**
   * What a glob matched. Names are relative to the root, the last folder before the first wildcard.
   *
   * @param seen the files and folders that were listed on the way
   */
  record Matches(ListableFolder root, List<ListableFolder.File> files, Set<String> seen) {}

  private Globs() {}

  static boolean isGlob(ListableFolder folder) {
    return WILDCARD.matcher(folder.toString()).find();
  }

  /** A segment that exists as a name is no pattern. A matching folder gives all its files. */
  static Matches expand(ListableFolder pattern) {
    Deque<String> segments = new ArrayDeque<>();
    ListableFolder root = pattern;
    for (ListableFolder parent = root.parent();
        parent != null && isGlob(root) && (segments.isEmpty() || entries(root, "").isEmpty());
        parent = root.parent()) {
      segments.addFirst(root.name());
      root = parent;
    }
    return expand(root, segments);
  }

  private static Matches expand(ListableFolder root, Deque<String> segments) {
    Set<String> seen = new HashSet<>();
    List<String> folders = List.of("");
    Map<String, ListableFolder.File> files = new TreeMap<>();
    for (String segment : segments) {
      files.clear();
      if (segment.equals("**")) {
        folders = withInnerFolders(root, folders);
        continue;
      }
      List<Pattern> patterns = alternatives(segment).map(Globs::compile).toList();
      List<String> next = new ArrayList<>();
      for (List<ListableFolder.Entry> entries :
          RetryingFolder.inParallel(folders, under -> entries(root, under))) {
        boolean exists = entries.stream().anyMatch(entry -> last(entry).equals(segment));
        for (ListableFolder.Entry entry : entries) {
          seen.add(entry.name());
          String name = last(entry);
          if (exists
              ? name.equals(segment)
              : patterns.stream().anyMatch(each -> each.matcher(name).matches())) {
            ListableFolder.File file = entry.file();
            if (file == null) {
              next.add(entry.name());
            } else {
              files.put(file.name(), file);
            }
          }
        }
      }
      folders = next;
    }
    RetryingFolder.inParallel(folders, under -> RetryingFolder.listing(root, under))
        .forEach(inside -> inside.forEach(file -> files.put(file.name(), file)));
    seen.addAll(files.keySet());
    return new Matches(
        root,
        files.values().stream()
            .sorted(Comparator.comparing(ListableFolder.File::name, RetryingFolder.BY_NAME))
            .toList(),
        seen);
  }

  private static List<String> withInnerFolders(ListableFolder root, List<String> folders) {
    Set<String> all = new TreeSet<>(folders);
    for (String prefix : folders) {
      for (ListableFolder.File file : RetryingFolder.listing(root, prefix)) {
        String name = file.name();
        for (int end = name.indexOf('/', prefix.length() + 1);
            end > 0;
            end = name.indexOf('/', end + 1)) {
          all.add(name.substring(0, end));
        }
      }
    }
    return List.copyOf(all);
  }

  private static List<ListableFolder.Entry> entries(ListableFolder folder, String under) {
    return RetryingFolder.request(folder, "The listing", () -> folder.entries(under));
  }

  private static String last(ListableFolder.Entry entry) {
    return entry.name().substring(entry.name().lastIndexOf('/') + 1);
  }

  private static Stream<String> alternatives(String segment) {
    Matcher braces = BRACES.matcher(segment);
    if (!braces.find()) {
      return Stream.of(segment);
    }
    String before = segment.substring(0, braces.start());
    String after = segment.substring(braces.end());
    return Stream.of(braces.group(1).split(",", -1))
        .flatMap(choice -> alternatives(before + choice + after));
  }

  private static Pattern compile(String segment) {
    StringBuilder regex = new StringBuilder();
    Matcher token = TOKEN.matcher(segment);
    while (token.find()) {
      if (token.group(2) != null) {
        String members = token.group(2).replaceAll("[\\\\\\[\\]^&]", "\\\\$0");
        regex.append(token.group(1).isEmpty() ? "[" : "[^").append(members).append(']');
      } else {
        String sign = token.group();
        regex.append(sign.equals("*") ? ".*" : sign.equals("?") ? "." : Pattern.quote(sign));
      }
    }
    try {
      return Pattern.compile(regex.toString(), Pattern.DOTALL);
    } catch (PatternSyntaxException e) {
      // A range such as [9-0] holds nothing.
      return Pattern.compile("(?!)");
    }
  }
}
