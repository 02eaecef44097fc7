package io.sparktensor.spark.internal.source;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.formats.ArrayFile;
import io.sparktensor.internal.formats.FileRange;
import io.sparktensor.internal.formats.StoredArray;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.spark.internal.compat.Values;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.session.HadoopBytes;
import io.sparktensor.udt.internal.TensorFields;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;

/** Reads an npy, npz or safetensors file, with one column for each array. */
final class ArrayDataFile implements DataFile {
  private final HadoopBytes bytes;
  private final ArrayFile file;
  private final boolean wholeFile;
  private final Map<String, StoredArray> arrays = new HashMap<>();
  private final List<AutoCloseable> opened = new ArrayList<>();

  ArrayDataFile(HadoopBytes bytes, ArrayFile file, boolean wholeFile) {
    this.bytes = bytes;
    this.file = file;
    this.wholeFile = wholeFile;
  }

  @Override
  public long size() {
    return bytes.size();
  }

  @Override
  public List<String> names() {
    return file.names();
  }

  @Override
  public StructField field(String name) throws IOException {
    StoredArray array = array(name);
    int[] shape = array.rowShape();
    DType dtype = array.element().dtype();
    if (dtype == null) {
      return DataTypes.createStructField(
          name, array.element().unicode() ? DataTypes.StringType : DataTypes.BinaryType, true);
    }
    return shape.length == 0
        ? DataTypes.createStructField(name, Schemas.sparkType(dtype), true)
        : TensorFields.field(name, TensorSpec.fixed(dtype, shape));
  }

  @Override
  public void checkTogether(List<String> names) throws IOException {
    Map<Long, String> firstOfLength = new LinkedHashMap<>();
    for (String name : names) {
      firstOfLength.putIfAbsent(ReadErrors.column(name, () -> array(name).rows()), name);
    }
    if (firstOfLength.size() > 1) {
      throw new TensorException(
          "Its arrays differ in their number of rows: %s. Name those that belong together in the option columns, or read each as one cell with wholeFile."
              .formatted(
                  firstOfLength.entrySet().stream()
                      .limit(5)
                      .map(first -> "\"" + first.getValue() + "\" has " + first.getKey())
                      .collect(Collectors.joining(", "))));
    }
  }

  @Override
  public Cursor read(List<String> table, List<StructField> wanted, FileRange split)
      throws IOException {
    checkTogether(table);
    FileRange.Rows range =
        StoredArray.share(
            split, bytes.size(), array(table.get(0)).rows(), List.copyOf(arrays.values()));
    List<ReadErrors.Value> columns = new ArrayList<>();
    for (StructField field : wanted) {
      StoredArray array = array(field.name());
      StoredArray.Reader reader = array.read(range);
      opened.add(reader);
      if (array.element().dtype() == null) {
        columns.add(
            array.element().unicode()
                ? () -> Values.text((String) reader.nextString())
                : reader::nextString);
      } else {
        columns.add(
            array.rowShape().length == 0
                ? () -> Lists.write(reader.next())
                : () -> Cells.encode(reader.next()));
      }
    }
    long[] left = {range.to() - range.from()};
    return row -> {
      if (left[0]-- <= 0) {
        return false;
      }
      for (int i = 0; i < row.length; i++) {
        row[i] = ReadErrors.value(wanted.get(i).name(), columns.get(i));
      }
      return true;
    };
  }

  private StoredArray array(String name) throws IOException {
    StoredArray array = arrays.get(name);
    if (array == null) {
      array = wholeFile ? file.array(name).asOneRow() : file.array(name);
      arrays.put(name, array);
    }
    return array;
  }

  @Override
  public void close() {
    opened.add(bytes);
    Failures.closeAll(opened);
  }
}
