package io.sparktensor.spark.internal.source;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.FileRange;
import io.sparktensor.internal.formats.ForeignTensor;
import io.sparktensor.internal.formats.IpcField;
import io.sparktensor.internal.formats.ListedTensor;
import io.sparktensor.internal.parquet.ColumnValues;
import io.sparktensor.internal.parquet.FileSchema;
import io.sparktensor.spark.internal.compat.Shim;
import io.sparktensor.spark.internal.source.parquet.ParquetFile;
import io.sparktensor.udt.internal.TensorFields;
import java.io.IOException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.apache.hadoop.fs.Path;
import org.apache.parquet.schema.LogicalTypeAnnotation;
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
public final class ParquetSource implements SourceFile {
  static final String ARROW_SCHEMA = FileSchema.ARROW;
  static final String SPARK_SCHEMA = FileSchema.SPARK;

  private final ParquetFile file;
  private final MessageType schema;
  private final Function<Path, scala.collection.Iterator<InternalRow>> others;
  private final Map<String, IpcField> arrowFields = new HashMap<>();
  private final Map<String, StructField> sparkFields = new HashMap<>();

  /** {@code others} reads the wanted columns that are no tensors, from the same split. */
  public ParquetSource(
      ParquetFile file, Function<Path, scala.collection.Iterator<InternalRow>> others) {
    this.file = file;
    this.others = others;
    this.schema = file.schema();
    String arrow = file.metadata(ARROW_SCHEMA);
    if (arrow != null) {
      IpcField.ofFooter(arrow).forEach(field -> arrowFields.put(field.name(), field));
    }
    String spark = file.metadata(SPARK_SCHEMA);
    if (spark != null) {
      for (StructField field : ((StructType) DataType.fromJson(spark)).fields()) {
        sparkFields.put(field.name(), field);
      }
    }
  }

  @Override
  public long size() {
    return file.size();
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
    ListedTensor listed = listed(name);
    if (listed != null) {
      return TensorFields.field(name, listed.spec());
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
  public Cursor read(List<String> table, List<StructField> wanted, FileRange split) {
    ColumnValues.@Nullable Opener[] tensors =
        wanted.stream()
            .map(field -> TensorFields.kind(field.dataType()) == null ? null : cells(field.name()))
            .toArray(ColumnValues.Opener[]::new);
    scala.collection.Iterator<InternalRow> plain =
        Arrays.asList(tensors).contains(null) ? others.apply(file.readablePath()) : null;
    return new Cursor() {
      private final @Nullable ColumnValues[] columns = new ColumnValues[wanted.size()];
      private int group = -1;
      private long left;

      @Override
      public boolean next(@Nullable Object[] row) throws IOException {
        boolean more = left > 0 || nextGroup();
        CorruptFile.check(plain == null || plain.hasNext() == more, "its columns differ in length");
        if (!more) {
          return false;
        }
        left--;
        InternalRow rest = plain == null ? null : plain.next();
        for (int i = 0, next = 0; i < row.length; i++) {
          ColumnValues column = columns[i];
          if (column != null) {
            row[i] =
                ReadErrors.value(
                    wanted.get(i).name(),
                    () -> {
                      column.next();
                      return column.copy();
                    });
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
        if (group + 1 == file.groups()) {
          return false;
        }
        left = file.rows(++group);
        for (int i = 0; i < columns.length; i++) {
          ColumnValues.Opener tensor = tensors[i];
          columns[i] =
              tensor == null
                  ? null
                  : ReadErrors.column(wanted.get(i).name(), () -> tensor.open(group));
        }
        return true;
      }
    };
  }

  public ColumnValues.Opener cells(String name) {
    ListedTensor listed = listed(name);
    ForeignTensor foreign = foreign(name);
    if (foreign == null && listed != null) {
      return ColumnValues.listed(file, name, listed);
    }
    return foreign == null
        ? ColumnValues.flat(file, name, null)
        : ColumnValues.foreign(file, name, foreign);
  }

  /**
   * Returns whether it can be read only as tensors. Nested lists are left to a schema that asks for
   * them.
   */
  boolean holdsTensors(String name) {
    StructField field = sparkFields.get(name);
    return foreign(name) != null || (field != null && TensorFields.kind(field.dataType()) != null);
  }

  private @Nullable ForeignTensor foreign(String name) {
    IpcField field = arrowFields.get(name);
    return field == null ? null : ForeignTensor.of(field);
  }

  private @Nullable ListedTensor listed(String name) {
    IpcField field = arrowFields.get(name);
    if (field != null) {
      ListedTensor declared = ListedTensor.of(field);
      return declared == null ? ListedTensor.ofHalves(field) : declared;
    }
    // Other writers leave no Arrow schema.
    Type level = schema.getType(name);
    int rank = 0;
    while (!level.isPrimitive()
        && level.asGroupType().getFieldCount() == 1
        && (level.isRepetition(Type.Repetition.REPEATED)
            || LogicalTypeAnnotation.listType().equals(level.getLogicalTypeAnnotation()))) {
      level = level.asGroupType().getType(0);
      rank += level.isRepetition(Type.Repetition.REPEATED) ? 1 : 0;
    }
    LogicalTypeAnnotation half = Shim.parquetFloat16();
    return rank > 0 && half != null && half.equals(level.getLogicalTypeAnnotation())
        ? ListedTensor.of(
            DType.FLOAT16, IntStream.range(0, rank).map(axis -> TensorSpec.ANY).toArray())
        : null;
  }

  private static boolean holdsFloat16(IpcField field) {
    return field.dtype() == DType.FLOAT16
        || field.children().stream().anyMatch(ParquetSource::holdsFloat16);
  }

  @Override
  public void close() {
    file.close();
  }
}
