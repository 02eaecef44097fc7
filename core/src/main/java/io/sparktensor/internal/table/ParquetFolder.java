package io.sparktensor.internal.table;

import io.sparktensor.internal.formats.ForeignJson;
import io.sparktensor.internal.parquet.FieldSelector;
import io.sparktensor.internal.parquet.Footer;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/**
 * A table of Parquet files with no log. It has the columns of all files, and partition columns from
 * folders such as {@code day=1}.
 */
final class ParquetFolder extends ParquetTable {
  private final MergedSchema schema;
  private final FolderPartitions partitions;
  private final Summary summary;
  private final Revision revision;

  private ParquetFolder(
      ListableFolder folder,
      List<Part> parts,
      MergedSchema schema,
      FolderPartitions partitioned,
      Revision revision) {
    super(folder, parts);
    this.schema = schema;
    this.revision = revision;
    this.partitions = partitioned;
    List<String> names = new ArrayList<>(schema.names());
    Set<String> stored = new HashSet<>(names);
    partitions.fields().keySet().stream()
        .filter(name -> !stored.contains(name))
        .forEach(names::add);
    List<List<?>> listing = new ArrayList<>();
    for (Part part : parts) {
      listing.add(List.of(part.file().name(), part.file().size(), part.footer().checksum()));
    }
    StringBuilder contents = new StringBuilder(ForeignJson.dumps(listing));
    partitioned.offsets().forEach(offset -> contents.append(' ').append(offset));
    String identity = StoredTable.digest(contents.toString());
    this.summary = new Summary(PARQUET_FILES, identity, null, List.copyOf(names), blocks);
  }

  /**
   * Opens the files as one table.
   *
   * @param explicit whether a glob or a list gave the files, which may then lie in any folders
   * @param revision an earlier one, whose files alone are taken
   * @param zone that of the folders' times, in a column that the files give a zone
   */
  static StoredTable of(
      ListableFolder folder,
      List<ListableFolder.File> listed,
      boolean explicit,
      @Nullable Revision revision,
      ZoneId zone) {
    List<ListableFolder.File> files =
        Revision.filesAt(revision, folder, FileNames.withoutEmptyFiles(folder, listed));
    if (!explicit) {
      Subfolders.refuseByNames(folder, files);
    }
    List<Footer> footers = footers(folder, files, true);
    List<Part> used = new ArrayList<>();
    for (int i = 0; i < files.size(); i++) {
      // Writers give a file with no rows any schema.
      if (!footers.get(i).isEmpty()) {
        used.add(new Part(files.get(i), footers.get(i), Map.of()));
      }
    }
    if (used.isEmpty()) {
      used.add(new Part(files.get(0), footers.get(0), Map.of()));
    }
    MergedSchema schema = new MergedSchema(folder, used);
    FolderPartitions partitions = new FolderPartitions(folder, files, schema, zone);
    if (!explicit) {
      Subfolders.refuseByColumns(folder, used);
    }
    schema.requireCommonColumn();
    used.replaceAll(part -> new Part(part.file(), part.footer(), partitions.of(part.file())));
    return new ParquetFolder(folder, used, schema, partitions, Revision.of(files));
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
  public List<String> optionalNames() {
    return schema.strayIndexes();
  }

  @Override
  public Map<Integer, Number> ownValues(String name) {
    Map<String, Number> byText = partitions.ownValues(name, schema.declared(name));
    Map<Integer, Number> byBlock = new HashMap<>();
    for (int block = 0; block < blocks.size(); block++) {
      String text = partOf(block).partition().get(name);
      Number own = text == null ? null : byText.get(text);
      if (own != null) {
        byBlock.put(block, own);
      }
    }
    return byBlock;
  }

  @Override
  FieldSelector selector(String name) {
    return schema.selector(name);
  }

  @Override
  public TableColumn column(String name) {
    Field partition = partitions.fields().get(name);
    return partition != null ? TableColumn.of(partition) : fitted(schema.column(name));
  }
}
