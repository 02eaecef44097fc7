package io.sparktensor.internal.arrow;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.Lease;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import org.apache.arrow.vector.BitVector;
import org.apache.arrow.vector.ExtensionTypeVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.ValueVector;
import org.apache.arrow.vector.complex.BaseListVector;
import org.apache.arrow.vector.complex.FixedSizeListVector;
import org.apache.arrow.vector.complex.ListVector;
import org.apache.arrow.vector.complex.StructVector;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/** Copies Arrow vectors into columns. */
public final class ArrowImport {

  private ArrowImport() {}

  public static Column read(FieldVector vector, BatchArena arena) {
    Field field = vector.getField();
    String extension = ArrowTypes.extensionName(field);
    ValueVector storage =
        vector instanceof ExtensionTypeVector<?> wrapper ? wrapper.getUnderlyingVector() : vector;
    try {
      if (storage instanceof FixedSizeListVector list) {
        return fixed(field, list);
      }
      if (storage instanceof StructVector struct
          && (extension.equals(ArrowTypes.VARIABLE) || extension.equals(ArrowTypes.MIXED_RANKS))) {
        return ragged(field, struct);
      }
      if (ArrowTypes.dtype(field) != null) {
        return Column.ofStacked(
            field.getName(), elements(vector, 0, vector.getValueCount()), present(vector), true);
      }
    } catch (TensorException e) {
      throw Failures.inColumn(field.getName(), e);
    }
    return arena.codec().fromArrow(vector);
  }

  private static Column fixed(Field field, FixedSizeListVector list) {
    TensorMetadata metadata = new TensorMetadata(ArrowTypes.extensionMetadata(field));
    int[] permutation = metadata.permutation();
    int size = list.getListSize();
    int rows = list.getValueCount();
    int[] shape = Objects.requireNonNullElse(metadata.shape(), new int[] {size});
    FieldVector data = list.getDataVector();
    for (int row = 0; row < rows; row++) {
      if (!list.isNull(row)) {
        refuseNulls(data, row * size, size, row);
      }
    }
    TensorView values =
        elements(data, 0, Math.multiplyExact(rows, size)).reshape(Shapes.prepend(rows, shape));
    if (permutation != null) {
      values =
          values.permute(
              Shapes.prepend(0, Arrays.stream(permutation).map(axis -> axis + 1).toArray()));
    }
    return Column.ofStacked(field.getName(), values, present(list), false);
  }

  private static Column ragged(Field field, StructVector struct) {
    if (!(struct.getChild("data") instanceof ListVector data)
        || !(struct.getChild("shape") instanceof BaseListVector shapes)) {
      throw new TensorException(
          "A variable-shape tensor is a struct of the lists \"data\" and \"shape\", not "
              + field
              + ". Build it so.");
    }
    TensorMetadata metadata = new TensorMetadata(ArrowTypes.extensionMetadata(field));
    int[] permutation = metadata.permutation();
    FieldVector values = data.getDataVector();
    List<@Nullable TensorView> rows = new ArrayList<>();
    for (int row = 0; row < struct.getValueCount(); row++) {
      if (struct.isNull(row)) {
        rows.add(null);
        continue;
      }
      if (data.isNull(row)
          || !(shapes.getObject(row) instanceof List<?> dims)
          || !dims.stream().allMatch(dim -> dim instanceof Integer length && length >= 0)) {
        throw new TensorException(
            "Row "
                + row
                + " lacks its data or a shape of int32 lengths. Set both, or make the row null.");
      }
      int start = data.getElementStartIndex(row);
      int size = data.getElementEndIndex(row) - start;
      refuseNulls(values, start, size, row);
      TensorView view =
          elements(values, start, size)
              .reshape(dims.stream().mapToInt(Integer.class::cast).toArray());
      rows.add(permutation != null ? view.permute(permutation) : view);
    }
    return Column.ofTensors(field.getName(), TensorSpec.ragged(dtype(values)), rows);
  }

  private static TensorView elements(FieldVector vector, int start, int count) {
    DType dtype = dtype(vector);
    TensorView view = TensorView.allocate(dtype, count);
    if (vector instanceof BitVector bits) {
      for (int i = 0; i < count; i++) {
        view.buffer().put(i, (byte) (bits.isNull(start + i) ? 0 : bits.get(start + i)));
      }
      return view;
    }
    vector.getDataBuffer().getBytes((long) start * dtype.bytes(), view.buffer().array());
    // Any byte but 0 is true in arrow.bool8, and a cell holds only 0 and 1.
    return dtype == DType.BOOL
        ? Cast.of(new TensorView(DType.UINT8, view.shape(), view.buffer(), 0, Lease.FOREVER), dtype)
        : view;
  }

  private static DType dtype(FieldVector vector) {
    DType dtype = ArrowTypes.dtype(vector.getField());
    if (dtype == null) {
      throw new TensorException(
          "A tensor cannot hold "
              + vector.getField().getType()
              + " values. Use numbers or booleans.");
    }
    return dtype;
  }

  private static void refuseNulls(FieldVector values, int start, int count, int row) {
    int i = start;
    while (i < start + count) {
      if (i % 8 == 0 && values.getValidityBuffer().getByte(i / 8) == -1) {
        i += 8;
      } else if (values.isNull(i++)) {
        throw new TensorException(
            "Row "
                + row
                + " has a null element, which a tensor cannot hold. Set it, or make the row null.");
      }
    }
  }

  private static boolean @Nullable [] present(FieldVector vector) {
    if (vector.getNullCount() == 0) {
      return null;
    }
    boolean[] present = new boolean[vector.getValueCount()];
    IntStream.range(0, present.length).forEach(row -> present[row] = !vector.isNull(row));
    return present;
  }
}
