package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import io.sparktensor.internal.parquet.FileSchema;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Refuses subfolders that are no partitions, such as 2024/01, if they are probably not one table.
 */
final class Subfolders {
  private static final Pattern VERSION_OR_COPY =
      Pattern.compile(
          "(?i)v(ersion)?[-_ ]?\\d+(\\.\\d+)*|(.*[^a-z])?(backup|bak|old|copy|tmp|temp)([^a-z].*)?");

  /**
   * What tells the folders of one table apart: ids, months, numbers and the marks between those.
   */
  private static final Pattern COUNTER =
      Pattern.compile(
          "(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{12,}|[-_ .:0-9]"
              + "|(?<![a-z])(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
              + "|sep(tember)?|oct(ober)?|nov(ember)?|dec(ember)?)(?![a-z])");

  /** The folders that share their names with letters: their first file, and all their columns. */
  private record Table(String file, Set<String> columns) {}

  private Subfolders() {}

  /** Returns the folder that a file is in, which is "" for the top one. */
  static String of(ListableFolder.File file) {
    return above(file.name());
  }

  static void refuseByNames(ListableFolder folder, List<ListableFolder.File> files) {
    Map<String, String> examples = new LinkedHashMap<>();
    for (ListableFolder.File file : files) {
      examples.putIfAbsent(of(file), file.name());
    }
    if (examples.keySet().stream().flatMap(Subfolders::plain).findAny().isEmpty()) {
      return;
    }
    examples.forEach(
        (own, file) -> {
          for (String where = own; !where.isEmpty(); where = above(where)) {
            String outer = examples.get(above(where));
            if (outer != null) {
              throw refusal(folder, outer, file, "in a folder and in its subfolder");
            }
          }
        });
    refuseMarks(
        folder, examples, "splits", name -> FileNames.splitsIn(name.toLowerCase(Locale.ROOT)));
    refuseMarks(
        folder,
        examples,
        "versions or copies",
        name -> VERSION_OR_COPY.matcher(name).matches() ? name : "");
    refuseMarks(
        folder,
        examples,
        "names, numbers and dates aside",
        name -> COUNTER.matcher(name).replaceAll(""));
    refuseSplitFiles(folder, files);
  }

  /** Refuses folders whose paths differ in the marks that their names give. "" is no mark. */
  private static void refuseMarks(
      ListableFolder folder,
      Map<String, String> examples,
      String what,
      UnaryOperator<String> mark) {
    Map<List<String>, String> found = new LinkedHashMap<>();
    examples.forEach(
        (where, file) ->
            found.put(plain(where).map(mark).filter(each -> !each.isEmpty()).toList(), file));
    if (found.size() > 1) {
      Iterator<String> files = found.values().iterator();
      throw refusal(folder, files.next(), files.next(), "in folders of different " + what);
    }
  }

  /** Partitions may tell splits apart, since their rows then differ in a column. */
  private static void refuseSplitFiles(ListableFolder folder, List<ListableFolder.File> files) {
    Map<List<String>, String> firstFiles = new HashMap<>();
    for (ListableFolder.File file : files) {
      String split = FileNames.splitOf(file.name());
      if (!split.isEmpty()) {
        List<String> partition =
            Stream.of(of(file).split("/", -1)).filter(name -> name.contains("=")).toList();
        String first = firstFiles.computeIfAbsent(partition, none -> file.name());
        if (!FileNames.splitOf(first).equals(split)) {
          throw refusal(folder, first, file.name(), "named as different splits");
        }
      }
    }
  }

  /** Refuses tables that lie side by side. Folders that are named as dates are may differ. */
  static void refuseByColumns(ListableFolder folder, List<ParquetTable.Part> parts) {
    Set<List<?>> seen = new HashSet<>();
    Map<FileSchema, Set<String>> names = new HashMap<>();
    Map<List<String>, Table> tables = new LinkedHashMap<>();
    for (ParquetTable.Part part : parts) {
      String where = of(part.file());
      FileSchema schema = part.footer().schema();
      if (seen.add(List.of(where, schema))) {
        List<String> label =
            plain(where).filter(name -> name.codePoints().anyMatch(Character::isLetter)).toList();
        tables
            .computeIfAbsent(label, none -> new Table(part.file().name(), new HashSet<>()))
            .columns()
            .addAll(names.computeIfAbsent(schema, MergedSchema::columnNames));
      }
    }
    Table first = tables.values().iterator().next();
    for (Table other : tables.values()) {
      if (!other.columns().equals(first.columns())) {
        Set<String> differing = new TreeSet<>(first.columns());
        differing.addAll(other.columns());
        differing.removeIf(
            name -> first.columns().contains(name) && other.columns().contains(name));
        throw refusal(
            folder,
            first.file(),
            other.file(),
            "in folders of which only one has the columns " + differing);
      }
    }
  }

  private static String above(String path) {
    return path.substring(0, Math.max(0, path.lastIndexOf('/')));
  }

  private static Stream<String> plain(String where) {
    return Stream.of(where.split("/", -1)).filter(name -> !name.isEmpty() && !name.contains("="));
  }

  private static TensorException refusal(
      ListableFolder folder, String one, String other, String what) {
    return new TensorException(
        "%s has %s and %s, %s, so they are probably not one table. Open one subfolder, or choose the files with a glob, such as %s/* for all."
            .formatted(folder, one, other, what, folder));
  }
}
