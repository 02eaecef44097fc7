package io.sparktensor.internal.table;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.parquet.FieldSelector;
import io.sparktensor.internal.parquet.Footer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** A Delta table's files at one version. Its log gives the columns, which a file may lack. */
final class DeltaTable extends ParquetTable {
  private static final int READER_VERSION = 3;
  private static final Set<String> FEATURES =
      Set.of(
          "columnMapping",
          "deletionVectors",
          "timestampNtz",
          "v2Checkpoint",
          "vacuumProtocolCheck",
          "typeWidening",
          "variantType",
          "variantShredding");
  private static final Pattern OUTSIDE = Pattern.compile("/|\\w+:/|(.*/)?\\.\\./");
  private static final String THROUGH_SPARK = "Read it with Spark, and make a snapshot of that.";
  private static final String LEAVE_OUT = "Leave it out with select. Or: " + THROUGH_SPARK;

  private final Summary summary;
  private final DeltaSchema schema;

  private DeltaTable(ListableFolder folder, List<Part> parts, DeltaLog log, DeltaSchema schema) {
    super(folder, parts);
    this.schema = schema;
    this.summary =
        new Summary(
            "a Delta table at version " + log.version(),
            StoredTable.digest(log.metadata().path("id").asText() + " " + log.version()),
            log.version(),
            schema.names(),
            blocks);
  }

  static StoredTable of(
      ListableFolder folder, List<ListableFolder.File> logFiles, @Nullable Long version) {
    DeltaLog log = DeltaLog.replay(folder, logFiles, version);
    JsonNode table = log.metadata();
    check(folder, log);
    DeltaSchema schema = new DeltaSchema(folder, table);
    List<ListableFolder.File> files =
        RetryingFolder.inParallel(
            List.copyOf(log.adds().entrySet()), add -> file(folder, add.getKey(), add.getValue()));
    List<Footer> footers = footers(folder, files, false);
    List<Part> parts = new ArrayList<>();
    for (JsonNode add : log.adds().values()) {
      Map<String, @Nullable String> values = new TreeMap<>();
      for (JsonNode column : table.path("partitionColumns")) {
        String name = schema.stored(column.asText());
        String text = add.path("partitionValues").path(name).asText("");
        values.put(name, text.isEmpty() ? null : text);
      }
      parts.add(new Part(files.get(parts.size()), footers.get(parts.size()), values));
    }
    return new DeltaTable(folder, parts, log, schema);
  }

  private static void check(ListableFolder folder, DeltaLog log) {
    Set<String> unknown = new TreeSet<>();
    log.protocol()
        .path("readerFeatures")
        .forEach(feature -> unknown.add(feature.asText().replaceFirst("-preview$", "")));
    unknown.removeAll(FEATURES);
    long reader = log.protocol().path("minReaderVersion").asLong();
    if (reader > READER_VERSION || !unknown.isEmpty()) {
      Object needs = unknown.isEmpty() ? "reader version " + reader : unknown;
      throw DeltaLog.refusal(folder, "needs " + needs, THROUGH_SPARK);
    }
    log.adds()
        .forEach(
            (path, add) -> {
              if (add.hasNonNull("deletionVector")) {
                throw DeltaLog.refusal(
                    folder,
                    "has deletion vectors, as for " + path,
                    "Run REORG TABLE ... APPLY (PURGE). Or: " + THROUGH_SPARK);
              }
              if (OUTSIDE.matcher(path).lookingAt()) {
                throw DeltaLog.refusal(
                    folder, "has a file outside it, " + path + ", as a clone does", THROUGH_SPARK);
              }
            });
  }

  private static ListableFolder.File file(ListableFolder folder, String name, JsonNode add) {
    long size = add.path("size").asLong();
    return RetryingFolder.request(
        folder,
        name,
        () -> {
          ListableFolder.File file = folder.file(name);
          if (file == null) {
            throw new TensorException("It is missing, as after a VACUUM. Open a later version.");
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
    if (schema.field(name).path("type").asText().equals("timestamp")
        && parts.stream()
            .map(part -> Objects.requireNonNullElse(part.partition().get(stored(name)), "Z"))
            .anyMatch(text -> !text.endsWith("Z"))) {
      throw DeltaLog.refusal(
          folder, "has times with no zone in its partition column \"" + name + "\"", LEAVE_OUT);
    }
    return fitted(schema.column(name));
  }
}
