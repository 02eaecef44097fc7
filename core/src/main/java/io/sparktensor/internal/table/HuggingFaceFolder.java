package io.sparktensor.internal.table;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.FileBytes;
import io.sparktensor.internal.formats.FileRange;
import io.sparktensor.internal.formats.ForeignJson;
import io.sparktensor.internal.formats.ForeignTensor;
import io.sparktensor.internal.formats.IpcArray;
import io.sparktensor.internal.formats.IpcBatch;
import io.sparktensor.internal.formats.IpcField;
import io.sparktensor.internal.formats.IpcFile;
import io.sparktensor.internal.formats.IpcTypes;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** A folder from Hugging Face's {@code save_to_disk}: Arrow streams, cut into runs of batches. */
final class HuggingFaceFolder implements StoredTable {
  static final String STATE = "state.json";
  static final String INFO = "dataset_info.json";
  private static final long BLOCK_BYTES = 32 << 20;

  private final ListableFolder folder;
  private final List<IpcField> fields;
  private final List<Run> runs = new ArrayList<>();
  private final Summary summary;
  private final JsonNode features;

  /** Neighbouring record batches of one file, which make one block. */
  private record Run(ListableFolder.File file, long schemaEnd, long start, long end, long rows) {}

  private record Scanned(List<IpcField> fields, List<Run> runs) {}

  /** A file's schema and one run, as a stream of their own. */
  private record Excerpt(ByteBuffer bytes) implements FileBytes {
    @Override
    public long size() {
      return bytes.limit();
    }

    @Override
    public void readFully(long position, byte[] into, int offset, int length) {
      bytes.get((int) position, into, offset, length);
    }
  }

  HuggingFaceFolder(ListableFolder folder) {
    this.folder = folder;
    JsonNode state = RetryingFolder.parsed(folder, STATE, ForeignJson::parse);
    List<String> names = state.path("_data_files").findValuesAsText("filename");
    if (names.isEmpty() || names.stream().anyMatch(name -> name.contains("/"))) {
      throw new TensorException(
          "%s in %s lists no files of this folder. Save a dataset with rows."
              .formatted(STATE, folder));
    }
    features = RetryingFolder.parsed(folder, INFO, ForeignJson::parse).path("features");
    List<Scanned> files =
        RetryingFolder.inParallel(names, name -> scan(folder, RetryingFolder.file(folder, name)));
    files.forEach(file -> runs.addAll(file.runs()));
    fields = files.get(0).fields();
    List<Extent> blocks =
        runs.stream()
            .map(run -> new Extent(Math.toIntExact(run.rows()), run.end() - run.start()))
            .toList();
    List<?> listing =
        runs.stream().map(run -> List.of(run.file().name(), run.end(), run.rows())).toList();
    String identity =
        StoredTable.digest(
            ForeignJson.dumps(Arrays.asList(state.path("_fingerprint").textValue(), listing)));
    List<String> columns = fields.stream().map(IpcField::name).toList();
    summary = new Summary("a Hugging Face dataset", identity, null, columns, blocks);
  }

  private static Scanned scan(ListableFolder folder, ListableFolder.File file) {
    return RetryingFolder.read(
        folder,
        file,
        file.name(),
        bytes -> {
          IpcFile stream = new IpcFile(bytes);
          refuseDictionaries(stream.fields());
          List<IpcFile.Extent> messages = stream.extents();
          long schemaEnd = messages.get(0).end();
          List<Run> runs = new ArrayList<>();
          for (IpcFile.Extent batch : messages.subList(1, messages.size())) {
            Run last = runs.isEmpty() ? null : runs.get(runs.size() - 1);
            if (last != null && batch.end() - last.start() <= BLOCK_BYTES) {
              runs.set(
                  runs.size() - 1,
                  new Run(file, schemaEnd, last.start(), batch.end(), last.rows() + batch.rows()));
            } else if (batch.rows() > 0) {
              runs.add(new Run(file, schemaEnd, batch.start(), batch.end(), batch.rows()));
            }
          }
          return new Scanned(stream.fields(), runs);
        });
  }

  private static void refuseDictionaries(List<IpcField> fields) {
    for (IpcField field : fields) {
      if (field.isDictionary()) {
        throw new TensorException("It has a dictionary column. Cast that to its values, and save.");
      }
      refuseDictionaries(field.children());
    }
  }

  @Override
  public Summary summary() {
    return summary;
  }

  @Override
  public TableColumn column(String name) {
    try {
      return columnOf(find(fields, name));
    } catch (TensorException e) {
      throw Failures.inColumn(name, e);
    }
  }

  @Override
  public List<String> classes(String name) {
    return ClassNames.inFeature(features.path(name));
  }

  private static TableColumn columnOf(IpcField field) {
    return TableColumn.of(
        IpcTypes.field(field.name(), field, false), field, MissingNode.getInstance());
  }

  private static IpcField find(List<IpcField> fields, String name) {
    return fields.stream()
        .filter(field -> field.name().equals(name))
        .findFirst()
        .orElseThrow(() -> CorruptFile.of("it lacks a column of the first file"));
  }

  @Override
  public long bytes(int block, List<TableColumn> columns) {
    return summary.blocks().get(block).bytes();
  }

  @Override
  public String name(int block) {
    Run run = runs.get(block);
    return "The block at byte %d of %s".formatted(run.start(), run.file().name());
  }

  @Override
  public String fingerprint(int block) {
    return runs.get(block).file().name() + " " + runs.get(block).start();
  }

  @Override
  public String key(int block, List<TableColumn> columns) {
    return summary.identity() + " " + runs.get(block);
  }

  @Override
  public Block decode(int block, List<TableColumn> columns) {
    Run run = runs.get(block);
    return RetryingFolder.read(
        folder,
        run.file(),
        name(block),
        file -> {
          long size = run.schemaEnd() + run.end() - run.start();
          if (size > Shapes.MAX_BYTES) {
            throw Shapes.tooLarge("A batch of " + size + " bytes");
          }
          byte[] bytes = new byte[(int) size];
          int head = (int) run.schemaEnd();
          file.readFully(0, bytes, 0, head);
          file.readFully(run.start(), bytes, head, bytes.length - head);
          IpcFile stream = new IpcFile(new Excerpt(TensorView.wrap(bytes)));
          return BlockDecoder.block(
              columns, (int) run.rows(), (column, to) -> add(stream, size, column, to));
        });
  }

  private static void add(IpcFile stream, long size, TableColumn column, ColumnBuilder to)
      throws IOException {
    IpcField field = find(stream.fields(), column.name());
    CorruptFile.check(columnOf(field).equals(column), "it has another type than in the first file");
    ForeignTensor foreign = ForeignTensor.of(field);
    IpcDecoder decoder = new IpcDecoder(field, false);
    IpcFile.Batches batches = stream.batches(new FileRange(0, size), List.of(field));
    for (IpcBatch next = batches.next(); next != null; next = batches.next()) {
      try (IpcBatch batch = next) {
        IpcArray array = batch.column(field);
        int rows = (int) batch.share().to();
        if (foreign == null) {
          decoder.add(array, 0, rows, to);
        } else {
          for (int row = 0; row < rows; row++) {
            to.addBytes(foreign.read(array, row));
          }
        }
      }
    }
  }
}
