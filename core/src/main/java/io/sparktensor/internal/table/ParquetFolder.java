package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.formats.ForeignJson;
import io.sparktensor.internal.parquet.FileSchema;
import io.sparktensor.internal.parquet.Footer;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/**
 * A table of Parquet files with no log. It has the columns of all files, and partition columns from
 * folders such as {@code day=1}.
 */
final class ParquetFolder extends ParquetTable {
  private final Map<String, TableColumn> partitions = new LinkedHashMap<>();
  private final Summary summary;
  private final Revision revision;

  private ParquetFolder(
      ListableFolder folder,
      List<Part> parts,
      List<Map<String, @Nullable String>> values,
      Revision revision) {
    super(folder, parts);
    this.revision = revision;
    requireCommonColumn();
    for (String name : values.get(0).keySet()) {
      Set<String> texts = new HashSet<>();
      values.forEach(own -> Optional.ofNullable(own.get(name)).ifPresent(texts::add));
      partitions.put(name, TableColumn.of(Partitions.inferred(name, texts, declared(name))));
    }
    // A name that the first file has twice stays twice, and is refused if it is read.
    List<String> first = parts.get(0).footer().schema().names();
    Set<String> later = new LinkedHashSet<>();
    distinct.forEach(part -> later.addAll(part.footer().schema().names()));
    later.addAll(partitions.keySet());
    first.forEach(later::remove);
    List<String> names = Stream.concat(first.stream(), later.stream()).toList();
    List<?> listing =
        parts.stream()
            .map(part -> List.of(part.file().name(), part.file().size(), part.footer().checksum()))
            .toList();
    String identity = StoredTable.digest(ForeignJson.dumps(listing));
    this.summary = new Summary("Parquet files", identity, null, names, blocks);
  }

  /**
   * Opens the files as one table.
   *
   * @param explicit whether a glob or a list gave the files, which may then lie in any folders
   */
  static StoredTable of(ListableFolder folder, List<ListableFolder.File> files, boolean explicit) {
    List<Footer> footers = footers(folder, files, true);
    List<Map<String, @Nullable String>> values = Partitions.of(folder, files, !explicit);
    List<Part> all =
        IntStream.range(0, files.size())
            .mapToObj(i -> new Part(files.get(i), footers.get(i), values.get(i)))
            .toList();
    // Writers give a file with no rows any schema.
    List<Part> full = all.stream().filter(part -> !part.footer().isEmpty()).toList();
    return new ParquetFolder(
        folder, full.isEmpty() ? List.of(all.get(0)) : full, values, Revision.of(files));
  }

  private void requireCommonColumn() {
    Set<String> common = null;
    for (Part part : distinct) {
      Set<String> own = new HashSet<>();
      part.footer().schema().names().forEach(name -> own.add(name.toLowerCase(Locale.ROOT)));
      if (common != null) {
        own.retainAll(common);
        if (own.isEmpty()) {
          throw new TensorException(
              "%s in %s has no column that all files before it have, so they are not one table. Choose the files with a glob or a list."
                  .formatted(part.file().name(), folder));
        }
      }
      common = own;
    }
  }

  /** Returns a column's type in the first file that gives it one, if that can be read. */
  private @Nullable Field declared(String name) {
    try {
      return distinct.stream()
          .map(part -> part.footer().schema())
          .filter(schema -> name.equals(schema.spelling(name)))
          .map(schema -> schema.field(name))
          .filter(field -> !(field.getType() instanceof ArrowType.Null))
          .findFirst()
          .orElse(null);
    } catch (TensorException e) {
      return null;
    }
  }

  @Override
  public Summary summary() {
    return summary;
  }

  @Override
  public String revision() {
    return revision.text();
  }

  @Override
  public TableColumn column(String name) {
    TableColumn known = partitions.get(name);
    if (known != null) {
      return known;
    }
    // It is null in the files that lack it.
    String source = "";
    for (Part part : distinct) {
      if (part.footer().schema().spelling(name) == null) {
        continue;
      }
      TableColumn found = columnIn(part, name);
      if (known == null) {
        known = found;
        source = part.file().name();
      }
      TableColumn joined = known.joined(found);
      if (joined == null) {
        throw new TensorException(
            "%s in %s: Column \"%s\" is %s here, and %s in %s. Write the files with one schema, or leave it out with select."
                .formatted(
                    part.file().name(),
                    folder,
                    name,
                    found.described(),
                    known.described(),
                    source));
      }
      known = joined;
    }
    return Objects.requireNonNull(known);
  }

  private TableColumn columnIn(Part part, String name) {
    FileSchema schema = part.footer().schema();
    return RetryingFolder.request(
        folder,
        part.file().name(),
        () -> {
          if (!name.equals(schema.spelling(name))) {
            throw new TensorException(
                "Column \"%s\" is spelt \"%s\" here. Write the files with one schema, or leave it out with select."
                    .formatted(name, schema.spelling(name)));
          }
          try {
            return TableColumn.of(schema.field(name), schema.inArrow(name), schema.inSpark(name));
          } catch (TensorException e) {
            throw Failures.inColumn(name, e);
          }
        });
  }
}
