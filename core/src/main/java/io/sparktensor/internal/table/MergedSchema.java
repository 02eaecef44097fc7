package io.sparktensor.internal.table;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.internal.column.NestedTensors;
import io.sparktensor.internal.parquet.FieldSelector;
import io.sparktensor.internal.parquet.FileSchema;
import io.sparktensor.internal.table.MergedTypes.Conflict;
import io.sparktensor.internal.table.MergedTypes.Typed;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/** The columns of Parquet files that have no log, merged as Spark's {@code mergeSchema} does. */
final class MergedSchema {
  private static final Pattern PANDAS_INDEX = Pattern.compile("__index_level_\\d+__");

  private final ListableFolder folder;

  /** The first file of each schema. */
  private final Map<FileSchema, String> files = new LinkedHashMap<>();

  private final Map<String, List<Stored>> columns;

  /** In lower case, the names that have several spellings, each of which is a column. */
  private final Set<String> twins;

  /** A column in the files of one schema, by the name that it has there. */
  private record Stored(String file, FileSchema schema, String name) {}

  /** A column as the files of one schema have it. */
  private record Found(String file, TableColumn column) {}

  /** Takes at least one file. */
  MergedSchema(ListableFolder folder, List<ParquetTable.Part> parts) {
    this.folder = folder;
    parts.forEach(part -> files.putIfAbsent(part.footer().schema(), part.file().name()));
    List<List<Stored>> all = new ArrayList<>();
    files.forEach(
        (schema, file) ->
            all.add(schema.names().stream().map(name -> new Stored(file, schema, name)).toList()));
    this.columns = MergedTypes.byName(all, Stored::name);
    this.twins = FieldSelector.twins(List.copyOf(columns.keySet()));
  }

  /** A name that the first file has twice stays twice, and is refused if it is read. */
  List<String> names() {
    List<String> names = new ArrayList<>(files.keySet().iterator().next().names());
    Set<String> first = Set.copyOf(names);
    columns.keySet().stream().filter(name -> !first.contains(name)).forEach(names::add);
    return names;
  }

  /** Returns the columns of pandas' index that only some files have. */
  List<String> strayIndexes() {
    return columns.entrySet().stream()
        .filter(column -> column.getValue().size() < files.size())
        .map(Map.Entry::getKey)
        .filter(PANDAS_INDEX.asMatchPredicate())
        .toList();
  }

  /** Returns the names that show which table a file is of, in lower case. */
  static Set<String> columnNames(FileSchema schema) {
    return schema.names().stream()
        .filter(PANDAS_INDEX.asMatchPredicate().negate())
        .map(name -> name.toLowerCase(Locale.ROOT))
        .collect(Collectors.toSet());
  }

  FieldSelector selector(String name) {
    return columns.containsKey(name)
        ? FieldSelector.among(name, twins)
        : new FieldSelector(name, false, null, List.of());
  }

  void requireCommonColumn() {
    Set<String> common = null;
    for (Map.Entry<FileSchema, String> file : files.entrySet()) {
      Set<String> own = new HashSet<>();
      file.getKey().names().forEach(name -> own.add(name.toLowerCase(Locale.ROOT)));
      if (common != null) {
        own.retainAll(common);
        if (own.isEmpty()) {
          throw new TensorException(
              "%s in %s has no column that all files before it have, so they are not one table. Choose the files with a glob or a list."
                  .formatted(file.getValue(), folder));
        }
      }
      common = own;
    }
  }

  /** Returns a column's type, or its first file's if the files conflict, or else null. */
  @Nullable Field declared(String name) {
    List<Typed> typed = new ArrayList<>();
    try {
      for (Stored stored : columns.getOrDefault(name, List.of())) {
        Field field = MergedTypes.renamed(stored.schema().field(stored.name()), name);
        if (!(field.getType() instanceof ArrowType.Null)) {
          typed.add(new Typed(field, null, stored.file()));
        }
      }
      return typed.isEmpty() ? null : MergedTypes.merged(name, typed, "").field();
    } catch (Conflict e) {
      return typed.get(0).field();
    } catch (TensorException e) {
      return null;
    }
  }

  /** Returns a column that holds the values of all files, or refuses it. */
  TableColumn column(String name) {
    List<Found> all =
        requireNonNull(columns.get(name)).stream().map(stored -> found(stored, name)).toList();
    List<Found> found =
        all.stream()
            .filter(each -> !(each.column().field().getType() instanceof ArrowType.Null))
            .toList();
    if (found.isEmpty()) {
      return all.get(0).column();
    }
    return found.stream().anyMatch(each -> each.column().type().isTensor())
        ? ofTensors(name, found)
        : ofValues(name, found);
  }

  private Found found(Stored stored, String name) {
    FileSchema schema = stored.schema();
    String own = stored.name();
    return new Found(
        stored.file(),
        ParquetTable.inColumn(
            folder,
            stored.file(),
            name,
            () ->
                TableColumn.of(
                    MergedTypes.renamed(schema.field(own), name),
                    schema.inArrow(own),
                    schema.inSpark(own))));
  }

  private TableColumn ofValues(String name, List<Found> found) {
    List<Typed> typed = new ArrayList<>();
    for (Found each : found) {
      NestedTensors nesting =
          each.column().type().origin() instanceof NestedTensors own ? own : null;
      typed.add(new Typed(each.column().field(), nesting, each.file()));
    }
    Typed merged;
    try {
      merged = MergedTypes.merged(name, typed, "");
    } catch (Conflict e) {
      throw unlike(
          '"' + name + '"' + (e.path.isEmpty() ? "" : ", in " + name + e.path + ","),
          new Found(e.later.file(), TableColumn.of(e.later.field())),
          new Found(e.earlier.file(), TableColumn.of(e.earlier.field())));
    }
    TableColumn first = found.get(0).column();
    return merged.field().equals(first.field())
        ? first
        : TableColumn.of(merged.field()).withNesting(merged.nesting());
  }

  /** Tensors are never widened. */
  private TableColumn ofTensors(String name, List<Found> found) {
    TableColumn known = found.get(0).column();
    for (Found later : found) {
      TableColumn joined = known.joined(later.column());
      if (joined == null) {
        throw unlike('"' + name + '"', later, new Found(found.get(0).file(), known));
      }
      known = joined;
    }
    return known;
  }

  private TensorException unlike(String what, Found later, Found earlier) {
    return new TensorException(
        "%s in %s: Column %s is %s here, and %s in %s. Write the files with one schema, or leave it out with select."
            .formatted(
                later.file(),
                folder,
                what,
                later.column().described(),
                earlier.column().described(),
                earlier.file()));
  }
}
