package io.sparktensor.spark.internal.source;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.formats.FileRange;
import io.sparktensor.internal.formats.ForeignTensor;
import io.sparktensor.internal.formats.IpcArray;
import io.sparktensor.internal.formats.IpcBatch;
import io.sparktensor.internal.formats.IpcField;
import io.sparktensor.internal.formats.IpcFile;
import io.sparktensor.internal.formats.IpcTypes;
import io.sparktensor.internal.formats.ListSpecs;
import io.sparktensor.internal.table.ColumnCursor;
import io.sparktensor.internal.table.IpcDecoder;
import io.sparktensor.internal.table.ListTensors;
import io.sparktensor.spark.internal.session.HadoopBytes;
import io.sparktensor.spark.internal.source.values.ValueForm;
import io.sparktensor.udt.internal.TensorFields;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.util.ArrowUtils;
import org.apache.spark.unsafe.types.UTF8String;
import org.jspecify.annotations.Nullable;

/** Reads an Arrow IPC file or stream. */
final class IpcDataFile implements DataFile {
  private final HadoopBytes bytes;
  private final IpcFile file;
  private final Map<String, IpcField> fields = new HashMap<>();
  private @Nullable IpcBatch batch;

  IpcDataFile(HadoopBytes bytes) throws IOException {
    this.bytes = bytes;
    this.file = new IpcFile(bytes);
    file.fields().forEach(field -> fields.put(field.name(), field));
  }

  @Override
  public long size() {
    return bytes.size();
  }

  @Override
  public List<String> names() {
    return file.fields().stream().map(IpcField::name).toList();
  }

  @Override
  public StructField field(String name) {
    IpcField field = requireNonNull(fields.get(name));
    ForeignTensor foreign = ForeignTensor.of(field);
    TensorSpec spec = foreign == null ? ListSpecs.ofHuggingFace(field) : foreign.spec();
    return spec == null
        ? DataTypes.createStructField(name, sparkType(field), true)
        : TensorFields.field(name, spec);
  }

  /** Hugging Face's arrays can also be read as the nested lists that they are stored as. */
  @Override
  public boolean acceptsAsIs(StructField wanted) {
    IpcField field = requireNonNull(fields.get(wanted.name()));
    return ListSpecs.ofHuggingFace(field) != null
        && sparkType(field).asNullable().equals(wanted.dataType().asNullable());
  }

  private static DataType sparkType(IpcField field) {
    return ArrowUtils.fromArrowField(IpcTypes.field("", field, true));
  }

  @Override
  public Cursor read(List<String> table, List<StructField> wanted, FileRange split)
      throws IOException {
    List<IpcField> columns =
        wanted.stream().map(field -> requireNonNull(fields.get(field.name()))).toList();
    List<Opener> openers =
        IntStream.range(0, columns.size())
            .mapToObj(i -> opener(columns.get(i), wanted.get(i)))
            .toList();
    IpcFile.Batches batches = file.batches(split, columns);
    return new Cursor() {
      private final ReadErrors.Value[] values = new ReadErrors.Value[columns.size()];
      private long left;

      @Override
      public boolean next(@Nullable Object[] row) throws IOException {
        if (left == 0) {
          closeBatch();
          IpcBatch next = batches.next();
          batch = next;
          if (next == null) {
            return false;
          }
          left = next.share().to() - next.share().from();
          for (int i = 0; i < values.length; i++) {
            IpcField column = columns.get(i);
            IpcArray array = ReadErrors.column(column.name(), () -> next.column(column));
            values[i] = openers.get(i).open(array, next.share());
          }
        }
        left--;
        for (int i = 0; i < row.length; i++) {
          row[i] = ReadErrors.value(wanted.get(i).name(), values[i]);
        }
        return true;
      }
    };
  }

  /** Starts to read one column of a record batch. */
  private interface Opener {
    ReadErrors.Value open(IpcArray array, FileRange.Rows rows);
  }

  private static Opener opener(IpcField field, StructField wanted) {
    ForeignTensor foreign = ForeignTensor.of(field);
    if (foreign != null) {
      return (array, rows) -> {
        long[] next = {rows.from()};
        return () -> foreign.read(array, next[0]++);
      };
    }
    TensorSpec spec = ListSpecs.ofHuggingFace(field);
    if (spec != null && TensorFields.kind(wanted.dataType()) != null) {
      ListTensors lists = ListTensors.of(spec);
      IpcDecoder decoder = new IpcDecoder(field, false);
      return (array, rows) ->
          lists.cells(rows, (from, count, to) -> decoder.add(array, from, count, to))::nextCopy;
    }
    Field type = IpcTypes.field("", field, true);
    IpcDecoder decoder = new IpcDecoder(field, true);
    DataType result = sparkType(field);
    ValueForm form = ValueForm.of(result);
    boolean isText = result.equals(DataTypes.StringType);
    return (array, rows) -> {
      if ((isText || result.equals(DataTypes.BinaryType)) && !array.isDictionary()) {
        // These may be whole documents or image files, so they are copied only once.
        long[] next = {rows.from()};
        return () -> {
          long row = next[0]++;
          byte[] value = array.isNull(row) ? null : array.bytes(row);
          return isText ? UTF8String.fromBytes(value) : value;
        };
      }
      ColumnCursor cursor =
          new ColumnCursor(type, rows, (from, count, to) -> decoder.add(array, from, count, to));
      return () -> cursor.next(form.reader());
    };
  }

  private void closeBatch() {
    if (batch != null) {
      batch.close();
    }
  }

  @Override
  public void close() {
    Failures.closeAll(List.<AutoCloseable>of(this::closeBatch, bytes));
  }
}
