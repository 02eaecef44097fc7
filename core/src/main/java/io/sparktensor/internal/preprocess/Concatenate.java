package io.sparktensor.internal.preprocess;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.NumberCoercion;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.util.List;

/** Flattens columns, whose widths were fixed when it was fitted, into one tensor with one axis. */
public record Concatenate(List<String> inputs, List<Integer> widths, String output, DType dtype)
    implements PreprocessingStep.Declared {
  @Override
  public List<String> reads() {
    return inputs;
  }

  @Override
  public ColumnType result(ColumnType first) {
    return ColumnType.tensor(output, TensorSpec.fixed(dtype, width()));
  }

  @Override
  public BatchColumns apply(BatchColumns batch) {
    int rowBytes = width() * dtype.bytes();
    TensorView result = TensorView.allocate(dtype, batch.rows(), width());
    int start = 0;
    for (int i = 0; i < inputs.size(); i++) {
      Column column = NumberCoercion.ofDecimals(batch.column(inputs.get(i)), dtype.isFloating());
      NumericColumn.require(column.type());
      RaggedChunk rows = column.converting(own -> dtype).concatenate(null);
      ByteBuffer values = Cast.of(rows.values(), dtype).copy().buffer();
      int bytes = widths.get(i) * dtype.bytes();
      for (int row = 0; row < batch.rows(); row++) {
        int size = rows.shapes().offset(row + 1) - rows.shapes().offset(row);
        if (rows.shapes().isNull(row) || size != widths.get(i)) {
          throw new TensorException(
              rows.shapes().isNull(row)
                  ? "Column \"%s\" has a null, which cannot be concatenated. Impute it first."
                      .formatted(column.name())
                  : "Column \"%s\" has a row of %d elements, and had %d when it was fitted. Give it as many."
                      .formatted(column.name(), size, widths.get(i)));
        }
        result.buffer().put(row * rowBytes + start, values, row * bytes, bytes);
      }
      start += bytes;
    }
    return batch.with(output, result, null);
  }

  private int width() {
    return widths.stream().reduce(0, Math::addExact);
  }
}
