package io.sparktensor.internal.table;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.DType;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.formats.FileBytes;
import io.sparktensor.internal.formats.ForeignJson;
import io.sparktensor.internal.parquet.FileSchema;
import io.sparktensor.internal.parquet.Footer;
import io.sparktensor.internal.parquet.PageInput;
import io.sparktensor.internal.parquet.RowGroupReader;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;

/** Reads the actions in a commit or a checkpoint of a Delta log, both as JSON. */
final class DeltaActions {
  /** The columns of a checkpoint that are read. Its remove actions matter only to VACUUM. */
  private static final List<TableColumn> CHECKPOINT =
      Stream.of(
              struct(
                  "add",
                  text("path"),
                  number("size"),
                  texts("partitionValues"),
                  struct(
                      "deletionVector",
                      text("storageType"),
                      text("pathOrInlineDv"),
                      number("offset"),
                      number("sizeInBytes"),
                      number("cardinality"))),
              struct(
                  "metaData",
                  text("id"),
                  text("schemaString"),
                  ArrowTypes.list("partitionColumns", text("item")),
                  texts("configuration")),
              struct(
                  "protocol",
                  number("minReaderVersion"),
                  ArrowTypes.list("readerFeatures", text("item"))),
              struct("sidecar", text("path")))
          .map(TableColumn::of)
          .toList();

  private DeltaActions() {}

  /** Returns a file's actions. For a checkpoint, they include those of its sidecar files. */
  static List<JsonNode> of(ListableFolder folder, String name) {
    List<JsonNode> actions = new ArrayList<>();
    List<String> sidecars = new ArrayList<>();
    for (JsonNode action : own(folder, name)) {
      if (action.hasNonNull("sidecar")) {
        String path = Partitions.unquoted(action.path("sidecar").path("path").asText());
        String file = path.substring(path.lastIndexOf('/') + 1);
        sidecars.add(DeltaLog.FOLDER + "/_sidecars/" + file);
      } else if (!action.hasNonNull("remove") || !name.contains(".checkpoint.")) {
        actions.add(action);
      }
    }
    if (!sidecars.isEmpty()) {
      RetryingFolder.inParallel(sidecars, sidecar -> own(folder, sidecar)).forEach(actions::addAll);
    }
    return actions;
  }

  private static List<JsonNode> own(ListableFolder folder, String name) {
    if (!name.endsWith(".parquet")) {
      return RetryingFolder.parsed(
          folder, name, text -> text.lines().map(ForeignJson::parse).toList());
    }
    return RetryingFolder.read(
        folder,
        RetryingFolder.file(folder, name),
        name,
        file -> rows(file, folder.local(name) != null));
  }

  private static List<JsonNode> rows(FileBytes file, boolean local) throws IOException {
    Footer footer = Footer.read(file, new FileSchema.Shared(), false);
    PageInput input = new PageInput(file, local);
    List<JsonNode> actions = new ArrayList<>();
    for (int group = 0; group < footer.groups().size(); group++) {
      RowGroupReader reader = new RowGroupReader(footer, group, input);
      Block block =
          BlockDecoder.block(
              CHECKPOINT,
              footer.groups().get(group).rows(),
              (column, to) -> reader.addAll(column.name(), column.field(), to));
      for (int column = 0; column < CHECKPOINT.size(); column++) {
        for (int row = 0; row < block.rows(); row++) {
          Object action = block.value(column, row);
          if (action != null) {
            actions.add(ForeignJson.of(Map.of(CHECKPOINT.get(column).name(), action)));
          }
        }
      }
    }
    return actions;
  }

  private static Field struct(String name, Field... fields) {
    return ArrowTypes.struct(name, List.of(fields));
  }

  private static Field text(String name) {
    return Field.nullable(name, ArrowType.Utf8.INSTANCE);
  }

  private static Field texts(String name) {
    return ArrowTypes.map(name, text("key"), text("value"));
  }

  private static Field number(String name) {
    return Field.nullable(name, ArrowTypes.plain(DType.INT64));
  }
}
