package io.sparktensor.spark.internal.source;

import static java.util.Objects.requireNonNull;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.formats.FileRange;
import io.sparktensor.internal.formats.ForeignTensor;
import io.sparktensor.internal.formats.IpcArray;
import io.sparktensor.internal.formats.IpcBatch;
import io.sparktensor.internal.formats.IpcField;
import io.sparktensor.internal.formats.IpcFile;
import io.sparktensor.internal.formats.ListedTensor;
import io.sparktensor.spark.internal.session.HadoopBytes;
import io.sparktensor.udt.internal.TensorFields;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.jspecify.annotations.Nullable;

/** An Arrow IPC file or stream. */
final class IpcSource implements SourceFile {
  private final HadoopBytes bytes;
  private final IpcFile file;
  private final Map<String, IpcField> fields = new HashMap<>();
  private @Nullable IpcBatch batch;

  IpcSource(HadoopBytes bytes) throws IOException {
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
    ForeignTensor tensor = ForeignTensor.of(field);
    ListedTensor listed = ListedTensor.of(field);
    if (listed != null) {
      return TensorFields.field(name, listed.spec());
    }
    return tensor == null
        ? DataTypes.createStructField(name, IpcValues.of(field).type(), true)
        : TensorFields.field(name, tensor.spec());
  }

  @Override
  public Cursor read(List<String> table, List<StructField> wanted, FileRange split)
      throws IOException {
    List<IpcField> columns =
        wanted.stream().map(field -> requireNonNull(fields.get(field.name()))).toList();
    List<IpcValues.Reader> readers =
        IntStream.range(0, columns.size())
            .mapToObj(i -> reader(columns.get(i), wanted.get(i)))
            .toList();
    IpcFile.Batches batches = file.batches(split, columns);
    return new Cursor() {
      private final List<IpcArray> arrays = new ArrayList<>();
      private long index;

      @Override
      public boolean next(@Nullable Object[] row) throws IOException {
        if (batch == null || ++index == batch.share().to()) {
          closeBatch();
          IpcBatch next = batches.next();
          batch = next;
          if (next == null) {
            return false;
          }
          index = next.share().from();
          arrays.clear();
          for (IpcField column : columns) {
            arrays.add(ReadErrors.column(column.name(), () -> next.column(column)));
          }
        }
        for (int i = 0; i < row.length; i++) {
          int column = i;
          row[i] =
              ReadErrors.value(
                  wanted.get(i).name(),
                  () -> readers.get(column).orNull(arrays.get(column), index));
        }
        return true;
      }
    };
  }

  /** Returns whether a column's tensors are nested lists, and a schema asks for them as those. */
  boolean givesAsLists(StructField wanted) {
    IpcField field = requireNonNull(fields.get(wanted.name()));
    return ListedTensor.of(field) != null
        && IpcValues.of(field).type().asNullable().equals(wanted.dataType().asNullable());
  }

  private static IpcValues.Reader reader(IpcField field, StructField wanted) {
    ListedTensor listed = ListedTensor.of(field);
    if (listed != null && TensorFields.kind(wanted.dataType()) != null) {
      return listed::read;
    }
    ForeignTensor tensor = ForeignTensor.of(field);
    return tensor == null ? IpcValues.of(field).reader() : tensor::read;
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
