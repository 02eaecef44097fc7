package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.ForeignTensor;
import io.sparktensor.internal.formats.IpcField;
import io.sparktensor.internal.parquet.FieldSelector;
import io.sparktensor.internal.parquet.FileSchema;
import io.sparktensor.internal.parquet.Footer;
import io.sparktensor.internal.parquet.PageInput;
import io.sparktensor.internal.parquet.RowGroupReader;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The base of the formats that keep their rows in Parquet files. Each row group is a block. */
abstract class ParquetTable implements StoredTable {
  final ListableFolder folder;
  final List<Part> parts;

  /** The first file of each schema. */
  final List<Part> distinct;

  private final List<Group> groups = new ArrayList<>();
  final List<Extent> blocks = new ArrayList<>();

  /** The decoded bytes per row of each sampled column, or 0 if the footers give its size. */
  private final Map<String, Double> rowBytes = new ConcurrentHashMap<>();

  /** By block, the decoded bytes per row of each column that has been sampled in it. */
  private final Map<Integer, Map<String, Double>> blockSamples = new ConcurrentHashMap<>();

  /** Caches {@link #textScale()}, and is 0 before the first call. */
  private long textScale;

  /**
   * One file.
   *
   * @param partition the text of its value in each partition column, by the stored name
   * @param deleted the file's rows that the table no longer has
   */
  record Part(
      ListableFolder.File file,
      Footer footer,
      Map<String, @Nullable String> partition,
      @Nullable RowSet deleted) {
    Part(ListableFolder.File file, Footer footer, Map<String, @Nullable String> partition) {
      this(file, footer, partition, null);
    }
  }

  /** A row group, which starts at row {@code first} of its file. */
  private record Group(Part part, int number, long first) {}

  ParquetTable(ListableFolder folder, List<Part> parts) {
    this.folder = folder;
    this.parts = parts;
    Set<FileSchema> seen = new HashSet<>();
    this.distinct = parts.stream().filter(part -> seen.add(part.footer().schema())).toList();
    for (Part part : parts) {
      long first = 0;
      for (int number = 0; number < part.footer().groups().size(); number++) {
        int rows = part.footer().groups().get(number).rows();
        if (rows > 0) {
          groups.add(new Group(part, number, first));
          blocks.add(new Extent(rows, 1 + part.footer().bytes(number)));
          first += rows;
        }
      }
      RowSet deleted = part.deleted();
      if (deleted != null && deleted.last() >= first) {
        throw new TensorException(
            "%s in %s has %d rows, and the table deletes its row %d. Copy the table again."
                .formatted(part.file().name(), folder, first, deleted.last()));
      }
    }
  }

  static List<Footer> footers(
      ListableFolder folder, List<ListableFolder.File> files, boolean withHeads) {
    FileSchema.Shared schemas = new FileSchema.Shared();
    return RetryingFolder.inParallel(
        files,
        file ->
            RetryingFolder.read(
                folder, file, file.name(), bytes -> Footer.read(bytes, schemas, withHeads)));
  }

  /** Returns how a column is found in the files. */
  FieldSelector selector(String name) {
    return FieldSelector.named(name);
  }

  /** Returns the name by which {@link Part#partition} has a column. */
  final String stored(String name) {
    return selector(name).name();
  }

  /** Returns a file's own name for a column, or null if the file lacks it. */
  final @Nullable String nameIn(Part part, String name) {
    FileSchema schema = part.footer().schema();
    return inColumn(
            folder,
            part.file().name(),
            name,
            () -> Optional.ofNullable(schema.nameOf(selector(name))))
        .orElse(null);
  }

  /** Returns the column, after refusing any file whose schema does not fit it. */
  final TableColumn fitted(TableColumn column) {
    String name = column.name();
    for (Part part : distinct) {
      if (!part.partition().containsKey(stored(name))) {
        inColumn(
            folder,
            part.file().name(),
            name,
            () -> {
              part.footer().schema().requireFit(selector(name), column.field());
              return column;
            });
      }
    }
    return column;
  }

  /** Looks at a file's schema. An error names the file and the column. */
  static <T> T inColumn(Folder folder, String file, String name, Supplier<T> work) {
    try {
      return work.get();
    } catch (RuntimeException e) {
      TensorException problem =
          e instanceof TensorException own ? own : CorruptFile.of(e.toString());
      throw new TensorException(
          "%s in %s: %s".formatted(file, folder, Failures.inColumn(name, problem).getMessage()), e);
    }
  }

  /** Returns the class names that the table's log gives a column. */
  List<String> classesInLog(String name) {
    return List.of();
  }

  @Override
  public List<String> classes(String name) {
    List<String> known = classesInLog(name);
    String source = "its log";
    for (Part part : distinct) {
      FileSchema schema = part.footer().schema();
      String own = nameIn(part, name);
      if (own == null) {
        continue;
      }
      List<String> found = ClassNames.inSpark(schema.inSpark(own));
      found = found.isEmpty() ? ClassNames.inFeature(schema.feature(own)) : found;
      if (known.isEmpty()) {
        known = found;
        source = part.file().name();
      } else if (!found.isEmpty() && !found.equals(known)) {
        throw new TensorException(
            "In %s, column \"%s\" has the classes %s in %s, and %s in %s, so a label would have two meanings. Write the files with one list of classes, or leave it out with select."
                .formatted(folder, name, known, source, found, part.file().name()));
      }
    }
    return known;
  }

  @Override
  public long bytes(int block, List<TableColumn> columns) {
    Group group = groups.get(block);
    int rows = blocks.get(block).rows();
    sample(columns);
    long bytes = 0;
    for (TableColumn column : columns) {
      String name = stored(column.name());
      Map<String, @Nullable String> partition = group.part().partition();
      if (column.fixedRowBytes() >= 0) {
        bytes += column.fixedRowBytes() * rows;
      } else if (partition.containsKey(name)) {
        bytes += (long) rows * Objects.toString(partition.get(name), "").length();
      } else {
        long sampled = (long) Math.ceil(rows * rowBytes.getOrDefault(column.name(), 0.0));
        String own = nameIn(group.part(), column.name());
        bytes +=
            own == null
                ? sampled
                : Math.max(sampled, group.part().footer().bytes(group.number(), own));
      }
    }
    return bytes;
  }

  /** Measures the columns of compact text, once, in the first, the middle and the last group. */
  private synchronized void sample(List<TableColumn> columns) {
    List<String> names =
        columns.stream()
            .filter(column -> !rowBytes.containsKey(column.name()))
            .filter(column -> column.fixedRowBytes() < 0)
            .map(TableColumn::name)
            .toList();
    if (names.isEmpty()) {
      return;
    }
    List<Map<String, Double>> samples =
        RetryingFolder.inParallel(blocksToSample(), block -> sampleColumns(block, names));
    for (String name : names) {
      rowBytes.put(
          name,
          samples.stream()
              .flatMap(sample -> Stream.ofNullable(sample.get(name)))
              .collect(Collectors.averagingDouble(each -> each)));
    }
  }

  /** Samples a block's columns by the table's names for them, and not by the file's. */
  private Map<String, Double> sampleColumns(int block, List<String> names) {
    Map<String, String> inFile = new HashMap<>();
    names.forEach(
        name -> inFile.compute(name, (key, none) -> nameIn(groups.get(block).part(), key)));
    Map<String, Double> known = sample(block, List.copyOf(inFile.values()));
    Map<String, Double> found = new HashMap<>();
    inFile.forEach((name, own) -> found.compute(name, (key, none) -> known.get(own)));
    return found;
  }

  private List<Integer> blocksToSample() {
    int count = groups.size();
    return count == 0 ? List.of() : Stream.of(0, count / 2, count - 1).distinct().toList();
  }

  @Override
  public synchronized long textScale() {
    if (textScale == 0) {
      long stored =
          1 + blocksToSample().stream().mapToLong(block -> blocks.get(block).bytes()).sum();
      double growth =
          RetryingFolder.inParallel(blocksToSample(), this::growth).stream()
              .mapToDouble(each -> each)
              .sum();
      textScale = Long.highestOneBit((long) (1 + growth / (double) stored));
    }
    return textScale;
  }

  /** Estimates the bytes that decoding adds to all of a block's text. */
  private double growth(int block) {
    Footer footer = groups.get(block).part().footer();
    double growth = 0;
    Map<String, Double> rowBytes = sample(block, footer.schema().names());
    for (String name : footer.schema().names()) {
      if (rowBytes.containsKey(name)) {
        long stored = footer.bytes(groups.get(block).number(), name);
        growth += Math.max(0, rowBytes.get(name) * blocks.get(block).rows() - (double) stored);
      }
    }
    return growth;
  }

  /** Returns all of a block's samples, after reading those of {@code names} that it lacks. */
  private Map<String, Double> sample(int block, List<String> names) {
    Map<String, Double> known = blockSamples.computeIfAbsent(block, none -> new HashMap<>());
    known.putAll(
        readSample(block, names.stream().filter(name -> !known.containsKey(name)).toList()));
    return known;
  }

  private Map<String, Double> readSample(int block, List<String> names) {
    Part part = groups.get(block).part();
    int number = groups.get(block).number();
    List<String> compact =
        names.stream().filter(name -> part.footer().isCompact(number, name)).toList();
    if (compact.isEmpty()) {
      return Map.of();
    }
    try {
      return read(
          block,
          reader -> {
            Map<String, Double> found = new HashMap<>();
            for (String name : compact) {
              found.put(name, reader.sampledBytes(name) / blocks.get(block).rows());
            }
            return found;
          });
    } catch (TensorException e) {
      // Damage is reported when the block is read, with its column.
      if (e.getCause() instanceof IOException) {
        throw e;
      }
      return Map.of();
    }
  }

  @Override
  public String name(int block) {
    Group group = groups.get(block);
    return "Row group %d of %s".formatted(group.number(), group.part().file().name());
  }

  @Override
  public @Nullable RowSet kept(int block) {
    Group group = groups.get(block);
    RowSet deleted = group.part().deleted();
    int rows = blocks.get(block).rows();
    RowSet kept = deleted == null ? null : deleted.complement(group.first(), rows);
    return kept == null || kept.size() == rows ? null : kept;
  }

  final Part partOf(int block) {
    return groups.get(block).part();
  }

  @Override
  public String fingerprint(int block) {
    return groups.get(block).part().footer().checksum() + " " + groups.get(block).number();
  }

  @Override
  public String key(int block, List<TableColumn> columns) {
    Part part = groups.get(block).part();
    List<FieldSelector> stored = columns.stream().map(column -> selector(column.name())).toList();
    return List.of(name(block), part.file(), part.footer().checksum(), part.partition(), stored)
        .toString();
  }

  @Override
  public Block decode(int block, List<TableColumn> columns) {
    Group group = groups.get(block);
    int rows = blocks.get(block).rows();
    return read(
        block,
        reader ->
            BlockDecoder.block(columns, rows, (column, to) -> add(reader, group, column, to)));
  }

  private interface GroupReading<T> {
    T read(RowGroupReader reader) throws IOException;
  }

  private <T> T read(int block, GroupReading<T> reading) {
    Part part = groups.get(block).part();
    return RetryingFolder.read(
        folder,
        part.file(),
        name(block),
        bytes ->
            reading.read(
                new RowGroupReader(
                    part.footer(),
                    groups.get(block).number(),
                    new PageInput(bytes, folder.local("") != null))));
  }

  private void add(RowGroupReader reader, Group group, TableColumn column, ColumnBuilder to)
      throws IOException {
    Part part = group.part();
    String name = stored(column.name());
    if (part.partition().containsKey(name)) {
      int rows = part.footer().groups().get(group.number()).rows();
      Partitions.add(part.partition().get(name), column.field(), rows, to);
      return;
    }
    // Each file has its own, since they may differ in the order of their axes.
    String own =
        column.storage() == TableColumn.Storage.FOREIGN ? nameIn(part, column.name()) : null;
    IpcField inArrow = own == null ? null : part.footer().schema().inArrow(own);
    ForeignTensor foreign = inArrow == null ? null : ForeignTensor.of(inArrow);
    if (own == null || foreign == null) {
      reader.addAll(selector(column.name()), column.field(), to);
    } else {
      reader.addAll(own, foreign, to);
    }
  }
}
