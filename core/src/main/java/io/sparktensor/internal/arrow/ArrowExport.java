package io.sparktensor.internal.arrow;

import io.sparktensor.DType;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.column.RowShapes;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.VectorLoader;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.message.ArrowFieldNode;
import org.apache.arrow.vector.ipc.message.ArrowRecordBatch;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;

/** Builds Arrow vectors over the buffers that a batch was gathered into. */
public final class ArrowExport {
  private static final String ITEM = "item";

  private final BatchArena arena;
  private final List<ArrowFieldNode> nodes = new ArrayList<>();
  private final List<ArrowBuf> buffers = new ArrayList<>();

  private ArrowExport(BatchArena arena) {
    this.arena = arena;
  }

  /** Returns vectors that the arena owns. */
  public static VectorSchemaRoot export(List<Column> columns, BatchArena arena) {
    List<FieldVector> vectors = new ArrayList<>();
    for (Column column : columns) {
      vectors.add(
          switch (column.type().form()) {
            case TENSOR, NUMBER -> new ArrowExport(arena).load(column);
            case LIST, OTHER -> arena.own(arena.codec().toArrow(column, arena.allocator()));
          });
    }
    return new VectorSchemaRoot(
        vectors.stream().map(FieldVector::getField).toList(),
        vectors,
        columns.isEmpty() ? 0 : columns.get(0).rows());
  }

  private FieldVector load(Column column) {
    boolean[] present = column.present();
    int nulls = (int) IntStream.range(0, present.length).filter(row -> !present[row]).count();
    nodes.add(new ArrowFieldNode(present.length, nulls));
    buffers.add(bits(present));
    Field field;
    if (column.type().isRagged()) {
      field = ragged(column.name(), column.concatenate(null));
    } else {
      TensorView values = column.stack(nulls == 0 ? null : 0);
      field =
          column.type().isTensor() ? fixed(column.name(), values) : number(column.name(), values);
    }
    FieldVector vector = arena.own(field.createVector(arena.allocator()));
    try (ArrowRecordBatch batch = new ArrowRecordBatch(present.length, nodes, buffers)) {
      new VectorLoader(new VectorSchemaRoot(List.of(field), List.of(vector), 0)).load(batch);
    }
    return vector;
  }

  private Field number(String name, TensorView values) {
    if (values.dtype() == DType.BOOL) {
      buffers.add(bits(JavaArrays.toFlat(values, boolean[].class)));
      return Field.nullable(name, ArrowType.Bool.INSTANCE);
    }
    buffers.add(arena.share(values));
    return ArrowTypes.element(name, values.dtype());
  }

  private Field fixed(String name, TensorView values) {
    int[] shape = Shapes.tail(values.shape());
    return ArrowTypes.fixed(name, Shapes.size(values.dtype(), shape), shape, elements(values));
  }

  private Field ragged(String name, RaggedChunk rows) {
    RowShapes shapes = rows.shapes();
    int count = shapes.rows();
    child(count);
    buffers.add(arena.share(Cast.of(shapes.offsets(count + 1, BatchArena.HEAP), DType.INT32)));
    Field data = ArrowTypes.list("data", elements(rows.values()));

    boolean mixed = shapes.hasMixedRanks();
    int[] offsets = new int[count + 1];
    IntStream.Builder dims = IntStream.builder();
    for (int row = 0; row < count; row++) {
      int[] shape = shapes.isNull(row) && !mixed ? new int[rows.rank()] : shapes.shape(row);
      Arrays.stream(shape).forEach(dims);
      offsets[row + 1] = offsets[row] + shape.length;
    }
    child(count);
    if (mixed) {
      buffers.add(arena.share(JavaArrays.of(offsets)));
    }
    ArrowType list = mixed ? ArrowType.List.INSTANCE : new ArrowType.FixedSizeList(rows.rank());
    Field shape =
        ArrowTypes.parent("shape", list, Map.of(), elements(JavaArrays.of(dims.build().toArray())));
    return ArrowTypes.parent(
        name,
        ArrowType.Struct.INSTANCE,
        ArrowTypes.extension(mixed ? ArrowTypes.MIXED_RANKS : ArrowTypes.VARIABLE, "{}"),
        data,
        shape);
  }

  private Field elements(TensorView values) {
    child(values.size());
    buffers.add(arena.share(values));
    return ArrowTypes.element(ITEM, values.dtype());
  }

  /** Starts a child with no nulls; Arrow makes its validity bits from an empty buffer. */
  private void child(int length) {
    nodes.add(new ArrowFieldNode(length, 0));
    buffers.add(arena.allocator().getEmpty());
  }

  private ArrowBuf bits(boolean[] flags) {
    byte[] bytes = new byte[(flags.length + 7) / 8];
    for (int i = 0; i < flags.length; i++) {
      bytes[i / 8] |= (byte) (flags[i] ? 1 << (i % 8) : 0);
    }
    return arena.share(JavaArrays.of(bytes));
  }
}
