package io.sparktensor.spark.internal.parquet;

import io.sparktensor.TensorKind;
import io.sparktensor.internal.files.Damage;
import io.sparktensor.internal.files.ForeignTensor;
import io.sparktensor.internal.files.RawElements;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.View;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.parquet.column.ColumnDescriptor;
import org.apache.parquet.column.Encoding;
import org.apache.parquet.column.page.PageReadStore;
import org.apache.parquet.schema.MessageType;
import org.jspecify.annotations.Nullable;

/** Gives the cells of one tensor column in one row group. */
public interface TensorColumn {
  byte @Nullable [] next() throws IOException;

  /** Reads a column of Arrow's or Ray's types, or with no {@code foreign} one of our own cells. */
  static TensorColumn of(
      MessageType schema, String name, @Nullable ForeignTensor foreign, PageReadStore group)
      throws IOException {
    if (foreign == null) {
      ColumnDescriptor column = leaf(schema, name);
      return cells(new Pages(column, group.getPageReader(column)));
    }
    if (foreign.spec().kind() == TensorKind.FIXED) {
      ListLeaf data = new ListLeaf(schema, leaf(schema, name), foreign.dtype(), group);
      long elements = group.getPageReader(leaf(schema, name)).getTotalValueCount();
      return () -> data.skipNull() ? null : read(data, elements, foreign, foreign.storedShape());
    }
    ListLeaf data =
        new ListLeaf(schema, leaf(schema, name, ForeignTensor.DATA), foreign.dtype(), group);
    ListLeaf shapes =
        new ListLeaf(schema, leaf(schema, name, ForeignTensor.SHAPE), foreign.lengthType(), group);
    View lengths = View.allocate(foreign.lengthType(), foreign.storedShape().length);
    long elements =
        group.getPageReader(leaf(schema, name, ForeignTensor.DATA)).getTotalValueCount();
    return () -> {
      boolean isNull = shapes.skipNull();
      Damage.check(data.skipNull() == isNull, "a row has only one of its data and its shape");
      if (isNull) {
        return null;
      }
      Damage.check(
          shapes.read(lengths) == lengths.size(), "a row has another rank than its column");
      return read(
          data, elements, foreign, foreign.rowShape(JavaArrays.toFlat(lengths, long[].class)));
    };
  }

  private static byte[] read(ListLeaf data, long elements, ForeignTensor foreign, int[] shape)
      throws IOException {
    Damage.check(
        Shapes.size(foreign.dtype(), shape) <= elements,
        "a row claims more elements than its column has");
    View cell = Cells.allocate(foreign.dtype(), shape);
    foreign.checkCount(shape, data.read(cell));
    return foreign.cell(RawElements.normalize(cell, ByteOrder.LITTLE_ENDIAN));
  }

  private static TensorColumn cells(Pages pages) {
    List<ByteBuffer> dictionary = new ArrayList<>();
    while (pages.dictionary.hasRemaining()) {
      dictionary.add(Pages.takePrefixed(pages.dictionary));
    }
    return () -> {
      Damage.check(pages.advance(), "a column has too few rows");
      pages.left--;
      if (pages.definitions.next() < pages.column.getMaxDefinitionLevel()) {
        return null;
      }
      ByteBuffer stored;
      if (pages.indices != null) {
        int index = pages.indices.next();
        Damage.check(
            index >= 0 && index < dictionary.size(), "an index lies outside its dictionary");
        stored = dictionary.get(index);
      } else {
        stored =
            pages.encoding == Encoding.PLAIN
                ? Pages.takePrefixed(pages.values)
                : pages.reader().readBytes().toByteBuffer();
      }
      byte[] cell = new byte[stored.remaining()];
      stored.get(stored.position(), cell);
      return cell;
    };
  }

  private static ColumnDescriptor leaf(MessageType schema, String... prefix) {
    List<ColumnDescriptor> leaves =
        schema.getColumns().stream()
            .filter(column -> Arrays.equals(Arrays.copyOf(column.getPath(), prefix.length), prefix))
            .toList();
    Damage.check(leaves.size() == 1, "its Arrow schema does not match its columns");
    return leaves.get(0);
  }
}
