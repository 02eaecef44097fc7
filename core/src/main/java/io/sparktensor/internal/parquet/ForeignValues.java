package io.sparktensor.internal.parquet;

import io.sparktensor.TensorKind;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.ForeignTensor;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Lease;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** Reads Arrow's or Ray's tensors as cells, decoding the elements right behind the header. */
@SuppressWarnings("ByteBufferBackingArray") // Its buffers wrap whole arrays.
final class ForeignValues extends ColumnValues {
  private final ForeignTensor type;
  private final ListLeaf data;
  private final @Nullable ListLeaf shapes;
  private final int[] shape;

  ForeignValues(RowGroupReader group, SchemaNode column, ForeignTensor type) {
    this.type = type;
    this.shape = type.shape().clone();
    boolean fixed = type.kind() == TensorKind.FIXED;
    data =
        new ListLeaf(
            group,
            column,
            fixed ? column : SchemaNode.find(column.children(), ForeignTensor.DATA),
            type.dtype());
    shapes =
        fixed
            ? null
            : new ListLeaf(
                group,
                column,
                SchemaNode.find(column.children(), ForeignTensor.SHAPE),
                type.lengthType());
  }

  @Override
  public void next() throws IOException {
    isNull = data.skipNull();
    if (shapes != null) {
      CorruptFile.check(
          shapes.skipNull() == isNull, "a row has only one of its data and its shape");
    }
    if (isNull) {
      return;
    }
    if (shapes != null) {
      CorruptFile.check(
          shapes.read(0, shape.length, null) == shape.length,
          "a row has another rank than its column");
      type.readShape(shapes.buffer, 0, shape);
    }
    int size = Shapes.size(type.dtype(), shape);
    CorruptFile.check(
        size <= data.pages.totalEntries, "a row claims more elements than its column has");
    int header = Cells.headerSize(shape.length);
    type.checkCount(shape, data.read(header, size, null));
    if (type.permutation() != null) {
      bytes = type.cell(new TensorView(type.dtype(), shape, data.buffer, header, Lease.FOREVER));
      length = bytes.length;
    } else {
      Cells.writeHeader(type.dtype(), shape, data.buffer);
      bytes = data.buffer.array();
      length = header + size * type.dtype().bytes();
    }
  }
}
