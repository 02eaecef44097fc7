package io.sparktensor.internal.column;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.Padded;
import io.sparktensor.Padding;
import io.sparktensor.Ragged;
import io.sparktensor.RandomTensors;
import io.sparktensor.Tensor;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.memory.BufferPool;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.apache.arrow.vector.Float4Vector;
import org.apache.arrow.vector.IntVector;
import org.apache.arrow.vector.ValueVector;
import org.apache.arrow.vector.complex.FixedSizeListVector;
import org.apache.arrow.vector.complex.ListVector;
import org.apache.arrow.vector.complex.StructVector;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.FieldType;
import org.apache.arrow.vector.util.TransferPair;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

@Tag("line")
class CollationTest {
  private final DirtyMemory memory = new DirtyMemory();
  private final TaskResources workspace = new TaskResources(DirtyMemory.host(64 << 20), 4, memory);
  private final SplittableRandom random = new SplittableRandom(5);

  @AfterEach
  void nothingLeaks() {
    workspace.close();
    memory.assertNothingIsLeft();
  }

  private static Batch batch(BatchArena scope, TensorKind kind, RowSelection rows) {
    SpecCheck check = new SpecCheck(ColumnType.tensor("x", TensorSpec.of(kind)));
    return Internals.batch(new BatchColumns(List.of(new Column(check, rows, 0, scope)), scope));
  }

  private static Batch batch(BatchArena scope, TensorKind kind, List<Tensor> rows) {
    return batch(scope, kind, RowSelection.of(new ObjectChunk(Internals.views(rows))));
  }

  @ParameterizedTest
  @EnumSource
  void everyDTypeAndKindRoundTripsThroughArrow(DType dtype) {
    for (int trial = 0; trial < 40; trial++) {
      TensorKind kind = trial % 2 == 0 ? TensorKind.FIXED : TensorKind.RAGGED;
      Tensor first = RandomTensors.any(dtype, random);
      List<Tensor> rows = new ArrayList<>(List.of(first));
      for (int i = random.nextInt(12); i > 0; i--) {
        boolean sameShape = kind == TensorKind.FIXED || trial % 4 == 1;
        rows.add(
            random.nextInt(5) == 0
                ? null
                : sameShape
                    ? RandomTensors.of(dtype, random, first.shape())
                    : RandomTensors.any(dtype, random));
      }
      try (BatchArena scope = workspace.openArena()) {
        Batch batch = batch(scope, kind, rows);
        Batch back = batch.withOnly(batch.toArrow());
        assertThat(back.tensors("x")).isEqualTo(rows);
        assertThat(Internals.columns(back).columns().get(0).spec().kind()).isEqualTo(kind);
      }
    }
  }

  @Test
  void arrowVectorsAreCanonicalAndShareTheGatheredValues() {
    try (BatchArena scope = workspace.openArena()) {
      List<Tensor> rows = List.of(Tensor.of(new float[6], 2, 3), Tensor.of(new float[6], 2, 3));
      Batch fixed = batch(scope, TensorKind.FIXED, rows);
      FixedSizeListVector list = (FixedSizeListVector) fixed.toArrow().getVector("x");
      assertThat(list.getField().getMetadata())
          .isEqualTo(
              Map.of(
                  "ARROW:extension:name",
                  "arrow.fixed_shape_tensor",
                  "ARROW:extension:metadata",
                  "{\"shape\":[2,3]}"));
      ((Float4Vector) list.getDataVector()).set(7, 42);
      assertThat(fixed.tensor("x").getDouble(1, 0, 1)).isEqualTo(42);

      Batch ragged = batch(scope, TensorKind.RAGGED, rows);
      StructVector struct = (StructVector) ragged.toArrow().getVector("x");
      assertThat(struct.getField().getMetadata())
          .containsEntry("ARROW:extension:name", "arrow.variable_shape_tensor");
      assertThat(((FixedSizeListVector) struct.getChild("shape")).getObject(1))
          .isEqualTo(List.of(2, 3));
      ((Float4Vector) ((ListVector) struct.getChild("data")).getDataVector()).set(7, 42);
      assertThat(ragged.ragged("x").get(1).getDouble(0, 1)).isEqualTo(42);
    }
  }

  @Test
  void readsPermutedTensorsAndRefusesNullElements() {
    Map<String, String> metadata =
        Map.of(
            "ARROW:extension:name",
            "arrow.fixed_shape_tensor",
            "ARROW:extension:metadata",
            "{\"shape\":[2,3],\"permutation\":[1,0]}");
    Field field =
        new Field(
            "x",
            new FieldType(true, new ArrowType.FixedSizeList(6), null, metadata),
            List.of(Field.nullable("item", new ArrowType.Int(32, true))));
    try (BatchArena scope = workspace.openArena();
        FixedSizeListVector list = (FixedSizeListVector) field.createVector(scope.allocator())) {
      list.allocateNew();
      list.setNotNull(0);
      IntStream.range(0, 6).forEach(i -> ((IntVector) list.getDataVector()).setSafe(i, i));
      list.setValueCount(1);
      assertThat(Batch.empty().with(list).tensors("x"))
          .containsExactly(Tensor.of(new int[] {0, 3, 1, 4, 2, 5}, 3, 2));
      ((IntVector) list.getDataVector()).setNull(4);
      assertThatThrownBy(() -> Batch.empty().with(list))
          .hasMessageContainingAll("\"x\"", "null element");
    }
  }

  @Test
  void gathersChunksAndRowsOnSeveralThreads() {
    Tensor all = RandomTensors.of(DType.FLOAT32, random, 70, 30_001);
    Iterator<Chunk> chunks =
        List.of(
                new StackedChunk(Internals.view(all.slice(0, 33)), null, false),
                new ObjectChunk(Internals.views(List.of(all.get(33), all.get(34)))),
                new StackedChunk(Internals.view(all.slice(35, 35)), null, false),
                new StackedChunk(Internals.view(all.slice(35, 70)), null, false))
            .iterator();
    Batcher batcher =
        new Batcher(
            () -> chunks.hasNext() ? chunks.next() : null,
            50,
            Long.MAX_VALUE,
            Batcher.Overflow.REFUSE);
    for (int from : new int[] {0, 50}) {
      try (BatchArena scope = workspace.openArena();
          RowSelection rows = batcher.next()) {
        assertThat(batch(scope, TensorKind.FIXED, rows).tensor("x"))
            .isEqualTo(all.slice(from, Math.min(70, from + 50)));
      }
    }
    assertThat(batcher.next()).isNull();
    assertThat(memory.allocations())
        .as("one destination per batch, and nothing joined")
        .isEqualTo(2);
  }

  @Test
  void fillsAndPaddingLeaveNoStaleBytes() {
    Tensor big = Tensor.full(DType.INT32, 3, 400_000);
    try (BatchArena scope = workspace.openArena()) {
      Batch batch = batch(scope, TensorKind.FIXED, Arrays.asList(null, big, null, null, big, null));
      Tensor fill = Tensor.full(DType.INT32, -1, 400_000);
      assertThat(batch.tensor("x", -1))
          .isEqualTo(Tensor.stack(List.of(fill, big, fill, fill, big, fill)));
      Padded padded = batch.padded("x", Padding.with(0).left().toLength(400_003));
      assertThat(padded.mask()).isEqualTo(padded.values().cast(DType.BOOL));
      assertThatThrownBy(() -> batch.tensor("x"))
          .hasMessageContainingAll("\"x\"", "row 0 is null", "fill");
    }
  }

  @Test
  void aViewKeptPastItsBatchThrowsAndBuffersAreReused() {
    List<Tensor> rows = List.of(Tensor.of(new int[] {1, 2}));
    BatchArena scope = workspace.openArena();
    Batch batch = batch(scope, TensorKind.FIXED, rows);
    Tensor view = batch.tensor("x").reshape(2).slice(0, 1);
    Ragged ragged = batch.ragged("x");
    Tensor copy = view.copy();
    scope.close();
    try (BatchArena next = workspace.openArena()) {
      assertThat(
              batch(next, TensorKind.FIXED, List.of(Tensor.of(new int[] {8, 9})))
                  .tensor("x")
                  .size())
          .isEqualTo(2);
      assertThat(memory.allocations()).isEqualTo(2);
      List<Supplier<?>> uses =
          List.of(
              view::toIntArray,
              view::toBytes,
              view::toString,
              view::hashCode,
              view::copy,
              () -> view.getLong(0),
              () -> view.add(1),
              () -> view.cast(DType.INT64),
              () -> Tensor.stack(List.of(view)),
              () -> ragged.padded(0),
              () -> batch.tensors("x"),
              batch::toArrow);
      uses.forEach(use -> assertThatThrownBy(use::get).hasMessageContaining("copy()"));
    }
    assertThat(copy.toIntArray()).containsExactly(1);
  }

  @Test
  void aBufferThatAUsersVectorSharesIsNotReused() {
    TransferPair kept;
    try (BatchArena scope = workspace.openArena()) {
      kept =
          batch(scope, TensorKind.FIXED, List.of(Tensor.of(new int[] {1, 2})))
              .toArrow()
              .getVector(0)
              .getTransferPair(scope.allocator());
      kept.transfer();
    }
    try (BatchArena scope = workspace.openArena();
        ValueVector vector = kept.getTo()) {
      assertThat(
              batch(scope, TensorKind.FIXED, List.of(Tensor.of(new int[] {8, 9})))
                  .toArrow()
                  .getRowCount())
          .isEqualTo(1);
      assertThat(vector.getObject(0)).isEqualTo(List.of(1, 2));
    }
  }

  @Test
  void theTasksMemoryHasALimit() {
    try (BatchArena scope = workspace.openArena()) {
      assertThatThrownBy(() -> scope.allocate(DType.UINT8, 65 << 20))
          .hasMessageContaining("spark.tensor.maxTaskMemory");
    }
  }

  @Test
  void driftingSizesDoNotPileUp() {
    for (int bytes = 4096; bytes < 8 << 20; bytes += bytes / 7) {
      try (BatchArena scope = workspace.openArena()) {
        scope.allocate(DType.UINT8, bytes);
        assertThat(BufferPool.totalBytes()).isLessThan(3L * bytes + 16384);
      }
    }
  }
}
