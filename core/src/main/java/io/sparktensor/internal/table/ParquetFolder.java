package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.formats.ForeignJson;
import io.sparktensor.internal.parquet.FileSchema;
import io.sparktensor.internal.parquet.Footer;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Parquet files with no log. The first gives the columns, and folders such as day=1 give more. */
final class ParquetFolder extends ParquetTable {
  private final Map<String, TableColumn> partitions;
  private final String identity;

  private ParquetFolder(Tree tree, List<Part> parts, Map<String, TableColumn> partitions) {
    super(tree, parts);
    this.partitions = partitions;
    this.identity =
        StoredTable.digest(
            ForeignJson.dumps(
                parts.stream()
                    .map(
                        part ->
                            List.of(
                                part.file().name(), part.file().size(), part.footer().checksum()))
                    .toList()));
  }

  static StoredTable of(Tree tree, List<Tree.File> files) {
    List<Footer> footers = footers(tree, files, true);
    List<Part> all = new ArrayList<>();
    for (Tree.File file : files) {
      Map<String, @Nullable String> values = Partitions.of(file.name());
      if (values == null
          || (!all.isEmpty() && !keys(values).equals(keys(all.get(0).partition())))) {
        throw new TensorException(
            "%s has files such as %s, in folders that are no partitions of one table. Open one of those folders."
                .formatted(tree, file.name()));
      }
      all.add(new Part(file, footers.get(all.size()), values));
    }
    // Writers give a file with no rows any schema.
    List<Part> full = all.stream().filter(part -> !part.footer().isEmpty()).toList();
    List<Part> used = full.isEmpty() ? List.of(all.get(0)) : full;
    // A column that the files hold too has its true type there.
    List<String> own = used.get(0).footer().schema().names();
    all.forEach(part -> part.partition().keySet().removeIf(own::contains));
    Map<String, TableColumn> partitions = new LinkedHashMap<>();
    for (String name : all.get(0).partition().keySet()) {
      List<@Nullable String> texts =
          all.stream().<@Nullable String>map(part -> part.partition().get(name)).toList();
      partitions.put(name, TableColumn.of(Partitions.inferred(name, texts)));
    }
    return new ParquetFolder(tree, used, partitions);
  }

  private static List<String> keys(Map<String, ?> values) {
    return List.copyOf(values.keySet());
  }

  @Override
  public String kind() {
    return "Parquet files";
  }

  @Override
  public String identity() {
    return identity;
  }

  @Override
  public List<String> names() {
    return Stream.concat(
            parts.get(0).footer().schema().names().stream(), partitions.keySet().stream())
        .toList();
  }

  @Override
  public TableColumn column(String name) {
    TableColumn known = partitions.get(name);
    if (known != null) {
      return known;
    }
    Part first = parts.get(0);
    known = columnIn(first, name);
    Set<FileSchema> seen = new HashSet<>(Set.of(first.footer().schema()));
    for (Part part : parts) {
      if (seen.add(part.footer().schema())) {
        TableColumn found = columnIn(part, name);
        TableColumn joined = known.joined(found);
        if (joined == null) {
          throw new TensorException(
              "%s in %s: Column \"%s\" is %s here, and %s in %s. Write the files with one schema, or leave it out with select."
                  .formatted(
                      part.file().name(),
                      tree,
                      name,
                      found.described(),
                      known.described(),
                      first.file().name()));
        }
        known = joined;
      }
    }
    return known;
  }

  private TableColumn columnIn(Part part, String name) {
    FileSchema schema = part.footer().schema();
    return Requests.naming(
        tree,
        part.file().name(),
        () -> {
          if (!schema.names().contains(name)) {
            throw new TensorException(
                "It has no column \"%s\". Leave that out with select.".formatted(name));
          }
          try {
            return TableColumn.of(schema.field(name), schema.inArrow(name), schema.inSpark(name));
          } catch (TensorException e) {
            throw Failures.inColumn(name, e);
          }
        });
  }
}
