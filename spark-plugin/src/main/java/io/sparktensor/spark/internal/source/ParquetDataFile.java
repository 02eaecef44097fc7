package io.sparktensor.spark.internal.source;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.FileRange;
import io.sparktensor.internal.formats.ForeignTensor;
import io.sparktensor.internal.formats.IpcField;
import io.sparktensor.internal.formats.ListSpecs;
import io.sparktensor.internal.parquet.ColumnValues;
import io.sparktensor.internal.parquet.FileSchema;
import io.sparktensor.internal.parquet.NestedValues;
import io.sparktensor.internal.table.ListTensors;
import io.sparktensor.spark.internal.source.parquet.ParquetFile;
import io.sparktensor.udt.internal.TensorFields;
import java.io.IOException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.apache.hadoop.fs.Path;
import org.apache.parquet.schema.MessageType;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.execution.datasources.parquet.ParquetToSparkSchemaConverter;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** A Parquet file. Its tensors are decoded here, and Spark's own reader gives the other columns. */
public final class ParquetDataFile implements DataFile {

  private final ParquetFile file;
  private final FileSchema schema;
  private final @Nullable Function<Path, scala.collection.Iterator<InternalRow>> others;

  private final Map<String, StructField> sparkFields = new HashMap<>();

  /**
   * Wraps an open file.
   *
   * @param others reads the wanted columns that are no tensors, from the same split; null if the
   *     caller reads none
   */
  public ParquetDataFile(
      ParquetFile file, @Nullable Function<Path, scala.collection.Iterator<InternalRow>> others) {
    this.file = file;
    this.others = others;
    this.schema = file.schema();
    String spark = file.metadata(FileSchema.SPARK);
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
    return schema.names();
  }

  @Override
  public StructField field(String name) {
    ForeignTensor foreign = foreign(name);
    TensorSpec spec = foreign == null ? listsSpec(name) : foreign.spec();
    if (spec != null) {
      return TensorFields.field(name, spec);
    }
    StructField field = sparkFields.get(name);
    if (field != null) {
      return field;
    }
    try {
      IpcField inArrow = schema.inArrow(name);
      if (inArrow != null && holdsFloat16(inArrow)) {
        throw new IllegalArgumentException("float16 outside a tensor");
      }
      return new ParquetToSparkSchemaConverter(SQLConf.get())
          .convert(new MessageType("schema", file.messageType().getType(name)))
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
        Arrays.asList(tensors).contains(null)
            ? requireNonNull(others).apply(file.readablePath())
            : null;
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
            row[i] = ReadErrors.value(wanted.get(i).name(), column::nextCopy);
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

  /** Reads a column of tensors as cells, however it is stored. */
  public ColumnValues.Opener cells(String name) {
    ForeignTensor foreign = foreign(name);
    if (foreign != null) {
      return group -> file.reader(group).tensors(name, foreign);
    }
    TensorSpec spec = listsSpec(name);
    if (spec == null) {
      return group -> file.reader(group).flat(name, null);
    }
    ListTensors lists = ListTensors.of(spec);
    return group -> {
      NestedValues values = file.reader(group).nested(name, lists.field());
      return lists.cells(
          new FileRange.Rows(0, file.rows(group)), (from, count, to) -> values.addRows(count, to));
    };
  }

  /** Spark's reader checks and converts the columns that are no tensors, nested lists included. */
  @Override
  public boolean acceptsAsIs(StructField wanted) {
    StructField own = sparkFields.get(wanted.name());
    return foreign(wanted.name()) == null
        && (own == null || TensorFields.kind(own.dataType()) == null)
        && TensorFields.kind(wanted.dataType()) == null;
  }

  private @Nullable ForeignTensor foreign(String name) {
    IpcField field = schema.inArrow(name);
    return field == null ? null : ForeignTensor.of(field);
  }

  /** Returns null unless the column holds tensors as nested lists. */
  private @Nullable TensorSpec listsSpec(String name) {
    IpcField field = schema.inArrow(name);
    if (field != null) {
      TensorSpec declared = ListSpecs.ofHuggingFace(field);
      return declared == null ? ListSpecs.ofFloat16(field) : declared;
    }
    // Other writers leave no Arrow schema.
    int[] shape = new int[schema.float16Lists(name)];
    Arrays.fill(shape, TensorSpec.ANY);
    return shape.length == 0 ? null : TensorSpec.ragged(DType.FLOAT16, shape);
  }

  private static boolean holdsFloat16(IpcField field) {
    return field.dtype() == DType.FLOAT16
        || field.children().stream().anyMatch(ParquetDataFile::holdsFloat16);
  }

  @Override
  public void close() {
    file.close();
  }
}
