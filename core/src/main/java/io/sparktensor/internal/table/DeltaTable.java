package io.sparktensor.internal.table;

import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.parquet.FieldSelector;
import io.sparktensor.internal.parquet.Footer;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** A Delta table's files at one version. Its log gives the columns, which a file may lack. */
final class DeltaTable extends ParquetTable {
  private final Summary summary;
  private final DeltaSchema schema;

  private DeltaTable(
      ListableFolder folder, List<Part> parts, DeltaSchema schema, long version, String identity) {
    super(folder, parts);
    this.schema = schema;
    this.summary =
        new Summary(
            "a Delta table at version " + version,
            StoredTable.digest(identity),
            version,
            schema.names(),
            blocks);
  }

  static StoredTable of(
      ListableFolder table,
      List<ListableFolder.File> logFiles,
      @Nullable Long version,
      ZoneId zone) {
    DeltaLog log = DeltaLog.replay(table, logFiles, version);
    List<DeltaLog.Add> adds = log.adds();
    DeltaSchema schema = new DeltaSchema(table, log.metadata());
    Locations where = Locations.of(table, adds.stream().map(DeltaLog.Add::path).toList());
    // A table with no vectors is read without Roaring's library.
    boolean hasVectors = adds.stream().anyMatch(add -> add.deletionVector().isObject());
    Map<String, RowSet> deleted = hasVectors ? DeletionVectors.read(table, adds) : Map.of();
    List<ListableFolder.File> files =
        RetryingFolder.inParallel(
            IntStream.range(0, adds.size()).boxed().toList(),
            i -> file(where.folder(), where.names().get(i), adds.get(i).size()));
    List<Footer> footers = footers(where.folder(), files, false);
    DeltaPartitions partitions =
        new DeltaPartitions(schema, log.metadata().path("partitionColumns"), zone);
    List<Part> parts = new ArrayList<>();
    for (int i = 0; i < adds.size(); i++) {
      DeltaLog.Add add = adds.get(i);
      parts.add(
          new Part(files.get(i), footers.get(i), partitions.of(add), deleted.get(add.path())));
    }
    StringJoiner identity = new StringJoiner(" ");
    identity.add(log.metadata().path("id").asText()).add(Long.toString(log.version()));
    partitions.offsets().forEach(offset -> identity.add(offset.toString()));
    return new DeltaTable(where.folder(), parts, schema, log.version(), identity.toString());
  }

  private static ListableFolder.File file(ListableFolder folder, String name, long size) {
    return RetryingFolder.request(
        folder,
        name,
        () -> {
          ListableFolder.File file = folder.file(name);
          if (file == null) {
            throw DeltaLog.vacuumed();
          }
          if (file.size() != size) {
            throw CorruptFile.of("it has %d bytes, and %d in the log".formatted(file.size(), size));
          }
          return file;
        });
  }

  @Override
  public Summary summary() {
    return summary;
  }

  @Override
  FieldSelector selector(String name) {
    return schema.selector(name);
  }

  @Override
  List<String> classesInLog(String name) {
    return ClassNames.inSpark(schema.field(name));
  }

  @Override
  public TableColumn column(String name) {
    return fitted(schema.column(name));
  }
}
