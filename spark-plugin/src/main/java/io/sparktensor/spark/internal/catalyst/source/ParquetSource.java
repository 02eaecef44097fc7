package io.sparktensor.spark.internal.catalyst.source;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.files.Damage;
import io.sparktensor.internal.files.ForeignTensor;
import io.sparktensor.internal.files.IpcField;
import io.sparktensor.internal.files.Split;
import io.sparktensor.spark.internal.catalyst.Shim;
import io.sparktensor.spark.internal.parquet.BlockCodecs;
import io.sparktensor.spark.internal.parquet.OlderParquetView;
import io.sparktensor.spark.internal.parquet.TensorColumn;
import io.sparktensor.udt.internal.TensorFields;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.parquet.HadoopReadOptions;
import org.apache.parquet.column.page.PageReadStore;
import org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.parquet.hadoop.metadata.BlockMetaData;
import org.apache.parquet.hadoop.metadata.ColumnChunkMetaData;
import org.apache.parquet.hadoop.util.HadoopInputFile;
import org.apache.parquet.schema.MessageType;
import org.apache.parquet.schema.Type;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.execution.datasources.parquet.ParquetToSparkSchemaConverter;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** A Parquet file. Its tensors are decoded here, and Spark's own reader gives the other columns. */
final class ParquetSource implements SourceFile {
  static final String ARROW_SCHEMA = "ARROW:schema";
  static final String SPARK_SCHEMA = "org.apache.spark.sql.parquet.row.metadata";

  private final ParquetFileReader reader;
  private final Path path;
  private final long size;
  private final MessageType schema;
  private final Function<Path, scala.collection.Iterator<InternalRow>> others;
  private final Map<String, IpcField> arrowFields = new HashMap<>();
  private final Map<String, StructField> sparkFields = new HashMap<>();

  /** {@code others} reads the wanted columns that are no tensors, from the same split. */
  static ParquetSource open(
      Path path,
      Configuration conf,
      Split split,
      Function<Path, scala.collection.Iterator<InternalRow>> others)
      throws IOException {
    long size = path.getFileSystem(conf).getFileStatus(path).getLen();
    Path readable = path;
    ParquetFileReader reader;
    try {
      reader = reader(path, conf, split);
    } catch (RuntimeException e) {
      // That is how a library with no float16 fails on it.
      if (Shim.parquetFloat16() != null || !(e instanceof NullPointerException)) {
        throw e;
      }
      readable = OlderParquetView.of(path);
      reader = reader(readable, conf, split);
    }
    try {
      return new ParquetSource(reader, readable, size, others);
    } catch (RuntimeException e) {
      reader.close();
      throw e;
    }
  }

  private static ParquetFileReader reader(Path path, Configuration conf, Split split)
      throws IOException {
    return ParquetFileReader.open(
        HadoopInputFile.fromPath(path, conf),
        HadoopReadOptions.builder(conf, path)
            .withCodecFactory(new BlockCodecs(conf))
            .withRange(split.start(), split.start() + split.length())
            .build());
  }

  private ParquetSource(
      ParquetFileReader reader,
      Path path,
      long size,
      Function<Path, scala.collection.Iterator<InternalRow>> others) {
    this.reader = reader;
    this.path = path;
    this.size = size;
    for (BlockMetaData group : reader.getRowGroups()) {
      for (ColumnChunkMetaData chunk : group.getColumns()) {
        Damage.check(
            (chunk.getStartingPos() >= 0
                && chunk.getTotalSize() >= 0
                && chunk.getTotalSize() <= size - chunk.getStartingPos()),
            "its footer promises more bytes than it holds");
      }
    }
    this.others = others;
    this.schema = reader.getFileMetaData().getSchema();
    Map<String, String> metadata = reader.getFileMetaData().getKeyValueMetaData();
    String arrow = metadata.get(ARROW_SCHEMA);
    if (arrow != null) {
      IpcField.ofFooter(arrow).forEach(field -> arrowFields.put(field.name(), field));
    }
    String spark = metadata.get(SPARK_SCHEMA);
    if (spark != null) {
      for (StructField field : ((StructType) DataType.fromJson(spark)).fields()) {
        sparkFields.put(field.name(), field);
      }
    }
  }

  @Override
  public long size() {
    return size;
  }

  @Override
  public List<String> names() {
    return schema.getFields().stream().map(Type::getName).toList();
  }

  @Override
  public StructField field(String name) {
    ForeignTensor tensor = foreign(name);
    if (tensor != null) {
      return TensorFields.field(name, tensor.spec());
    }
    StructField field = sparkFields.get(name);
    if (field != null) {
      return field;
    }
    try {
      if (arrowFields.containsKey(name) && holdsFloat16(arrowFields.get(name))) {
        throw new IllegalArgumentException("float16 outside a tensor");
      }
      return new ParquetToSparkSchemaConverter(SQLConf.get())
          .convert(new MessageType(schema.getName(), schema.getType(name)))
          .fields()[0];
    } catch (Exception e) { // Spark's AnalysisException is a checked one.
      throw new TensorException(
          "Spark cannot read its Parquet type: %s. Convert it, or leave it out with the option columns."
              .formatted(e.getMessage()),
          e);
    }
  }

  @Override
  public Cursor read(List<String> table, List<StructField> wanted, Split split) {
    List<String> tensors =
        wanted.stream()
            .filter(field -> TensorFields.kind(field.dataType()) != null)
            .map(StructField::name)
            .toList();
    MessageType projection =
        new MessageType(schema.getName(), tensors.stream().map(schema::getType).toList());
    reader.setRequestedSchema(projection);
    scala.collection.Iterator<InternalRow> plain =
        tensors.size() == wanted.size() ? null : others.apply(path);
    return new Cursor() {
      private final @Nullable TensorColumn[] columns = new TensorColumn[wanted.size()];
      private int groups;
      private long left;

      @Override
      public boolean next(@Nullable Object[] row) throws IOException {
        boolean more = left > 0 || nextGroup();
        Damage.check(plain == null || plain.hasNext() == more, "its columns differ in length");
        if (!more) {
          return false;
        }
        left--;
        InternalRow rest = plain == null ? null : plain.next();
        for (int i = 0, next = 0; i < row.length; i++) {
          TensorColumn column = columns[i];
          if (column != null) {
            row[i] = Guard.value(wanted.get(i).name(), column::next);
          } else {
            row[i] =
                requireNonNull(rest).isNullAt(next)
                    ? null
                    : rest.get(next, wanted.get(i).dataType());
            next++;
          }
        }
        return true;
      }

      private boolean nextGroup() throws IOException {
        if (groups == reader.getRowGroups().size()) {
          return false;
        }
        left = reader.getRowGroups().get(groups).getRowCount();
        PageReadStore group = tensors.isEmpty() || left <= 0 ? null : reader.readRowGroup(groups);
        groups++;
        for (int i = 0; group != null && i < columns.length; i++) {
          String name = wanted.get(i).name();
          if (tensors.contains(name)) {
            columns[i] =
                Guard.column(name, () -> TensorColumn.of(projection, name, foreign(name), group));
          }
        }
        return left > 0 || nextGroup();
      }
    };
  }

  boolean holdsTensors(String name) {
    StructField field = sparkFields.get(name);
    return foreign(name) != null || (field != null && TensorFields.kind(field.dataType()) != null);
  }

  private @Nullable ForeignTensor foreign(String name) {
    IpcField field = arrowFields.get(name);
    return field == null ? null : ForeignTensor.of(field);
  }

  private static boolean holdsFloat16(IpcField field) {
    return field.dtype() == DType.FLOAT16
        || field.children().stream().anyMatch(ParquetSource::holdsFloat16);
  }

  @Override
  public void close() {
    Failures.closeAll(List.of(reader));
  }
}
