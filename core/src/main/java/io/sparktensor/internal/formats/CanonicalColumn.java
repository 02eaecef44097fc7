package io.sparktensor.internal.formats;

import io.sparktensor.DType;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.arrow.vector.ipc.message.ArrowFieldNode;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/** Collects the cells of one column, and lays them out as one of Arrow's canonical tensor types. */
public final class CanonicalColumn {
  private final TensorSpec spec;
  private final DType dtype;
  private final int[] shape;
  private final List<@Nullable TensorView> rows = new ArrayList<>();

  /** The spec must have a dtype and a rank. */
  public CanonicalColumn(TensorSpec spec) {
    this.spec = spec;
    this.dtype = spec.dtype().orElseThrow();
    this.shape = spec.shape().orElseThrow();
  }

  public Field field(String name) {
    Field element = Field.nullable("element", ArrowTypes.plain(dtype));
    if (spec.kind() == TensorKind.FIXED) {
      return ArrowTypes.fixed(name, Shapes.size(dtype, shape), shape, element);
    }
    boolean uniform = Arrays.stream(shape).anyMatch(length -> length != TensorSpec.ANY);
    return ArrowTypes.parent(
        name,
        ArrowType.Struct.INSTANCE,
        ArrowTypes.extension(
            ArrowTypes.VARIABLE,
            uniform
                ? "{\"uniform_shape\":" + Shapes.format(shape).replace("?", "null") + "}"
                : "{}"),
        ArrowTypes.parent(ForeignTensor.DATA, ArrowType.List.INSTANCE, Map.of(), element),
        ArrowTypes.parent(
            ForeignTensor.SHAPE,
            new ArrowType.FixedSizeList(shape.length),
            Map.of(),
            Field.nullable("element", ArrowTypes.plain(DType.INT32))));
  }

  /** Takes a packed heap tensor that fits the spec, and returns the bytes that it will take. */
  public long add(@Nullable TensorView row) {
    rows.add(row);
    return (long) size(row) * dtype.bytes();
  }

  /** Returns the buffers of the rows so far, adds their field nodes, and forgets the rows. */
  public List<byte[]> drain(List<ArrowFieldNode> nodes) {
    List<byte[]> buffers = new ArrayList<>();
    BitSet present = new BitSet();
    ByteBuffer offsets =
        ByteBuffer.allocate((rows.size() + 1) * Integer.BYTES)
            .order(ByteOrder.LITTLE_ENDIAN)
            .putInt(0);
    ByteBuffer shapes =
        ByteBuffer.allocate(rows.size() * shape.length * Integer.BYTES)
            .order(ByteOrder.LITTLE_ENDIAN);
    int elements = rows.stream().mapToInt(this::size).sum();
    byte[] values = new byte[Math.multiplyExact(elements, dtype.bytes())];
    int done = 0;
    for (int i = 0; i < rows.size(); i++) {
      TensorView row = rows.get(i);
      if (row != null) {
        present.set(i);
        row.copyTo(ByteBuffer.wrap(values), done * dtype.bytes());
      }
      Arrays.stream(row == null ? new int[shape.length] : row.shape()).forEach(shapes::putInt);
      done += size(row);
      offsets.putInt(done);
    }
    nodes.add(new ArrowFieldNode(rows.size(), rows.size() - present.cardinality()));
    buffers.add(bits(present, rows.size()));
    if (spec.kind() == TensorKind.RAGGED) {
      child(nodes, buffers, rows.size(), offsets.array());
    }
    if (dtype == DType.BOOL) {
      BitSet set = new BitSet();
      IntStream.range(0, elements).filter(i -> values[i] != 0).forEach(set::set);
      child(nodes, buffers, elements, bits(set, elements));
    } else {
      child(nodes, buffers, elements, values);
    }
    if (spec.kind() == TensorKind.RAGGED) {
      child(nodes, buffers, rows.size());
      child(nodes, buffers, rows.size() * shape.length, shapes.array());
    }
    rows.clear();
    return buffers;
  }

  /** In a fixed-size list, a null takes as many elements as any other row. */
  private int size(@Nullable TensorView row) {
    return row != null
        ? row.size()
        : spec.kind() == TensorKind.FIXED ? Shapes.size(dtype, shape) : 0;
  }

  /** Adds an array with no nulls, and so with an empty validity buffer. */
  private static void child(
      List<ArrowFieldNode> nodes, List<byte[]> buffers, int length, byte[]... data) {
    nodes.add(new ArrowFieldNode(length, 0));
    buffers.add(new byte[0]);
    Collections.addAll(buffers, data);
  }

  private static byte[] bits(BitSet set, int count) {
    return Arrays.copyOf(set.toByteArray(), (count + 7) / 8);
  }
}
