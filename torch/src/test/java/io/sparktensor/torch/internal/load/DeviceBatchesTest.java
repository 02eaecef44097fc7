package io.sparktensor.torch.internal.load;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import io.sparktensor.DType;
import io.sparktensor.ImageSteps;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.ObjectChunk;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.column.TaskEnvironment;
import io.sparktensor.internal.dataset.ShardableDataset;
import io.sparktensor.internal.load.BatchSampler;
import io.sparktensor.internal.load.HostBatches;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.TorchTensors;
import io.sparktensor.torch.internal.DeviceChoice;
import io.sparktensor.torch.internal.FakeCuda;
import io.sparktensor.torch.internal.PinnedMemory;
import io.sparktensor.torch.internal.Placement;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.arrow.memory.util.MemoryUtil;
import org.assertj.core.api.Assertions;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** The GPU path, with a fake driver and a device that copies on the CPU. */
class DeviceBatchesTest {
  private final FakeCuda cuda = new FakeCuda();
  private final Set<String> uploaders = ConcurrentHashMap.newKeySet();
  private final Semaphore uploads = new Semaphore(0);
  private volatile int failAt = -1;

  private final Placement gpu =
      new Placement(Device.cpu(), new PinnedMemory(cuda, 0)) {
        @Override
        public boolean copies() {
          return true;
        }

        @Override
        public NDArray upload(NDManager manager, TensorView view) {
          assertThat(cuda.isPinned(MemoryUtil.getByteBufferAddress(view.bytes()))).isTrue();
          if (view.bytes().getInt(0) == failAt) {
            throw new IllegalStateException("CUDA out of memory");
          }
          uploaders.add(Thread.currentThread().getName());
          try (NDArray alias = super.upload(manager, view)) {
            return alias.duplicate();
          } finally {
            uploads.release();
          }
        }
      };

  @AfterEach
  void nothingLeaks() {
    assertThat(cuda.pinned).isEmpty();
    assertThat(cuda.withContext).isEmpty();
    assertThat(BufferPool.totalBytes()).isZero();
    assertThat(Thread.getAllStackTraces().keySet())
        .noneMatch(thread -> thread.getName().startsWith("spark-tensor"));
  }

  /** Batch i is int32[1,1000], filled with i. */
  private static TorchBatches open(Placement placement, int batches, long maxBytes) {
    Stream<Tensor> rows =
        IntStream.range(0, batches).mapToObj(i -> Tensor.full(DType.INT32, i, 1000));
    return open(placement, rows.iterator(), new LoadOptions(), maxBytes);
  }

  /** Each row is a batch. */
  private static TorchBatches open(
      Placement placement, Iterator<Tensor> rows, LoadOptions options, long maxBytes) {
    BatchSampler feed =
        new BatchSampler() {
          @Override
          public PlannedBatch next() {
            return rows.hasNext()
                ? new PlannedBatch(
                    RowSelection.of(new ObjectChunk(List.of(Internals.view(rows.next())))),
                    start(),
                    new ShardableDataset.MixedRows(new long[1], 1, null))
                : null;
          }

          @Override
          public ResumeState start() {
            return new ResumeState(ResumeState.VERSION, 0, 0, 0, "", new TreeMap<>());
          }
        };
    List<ColumnType> columns = List.of(ColumnType.tensor("x", TensorSpec.of(TensorKind.FIXED)));
    TaskEnvironment host = TaskEnvironment.alone("test", maxBytes);
    return DeviceBatches.open(
        new HostBatches(
            host, options, columns, placement, new StatsCounter(null), workspace -> feed),
        placement,
        null,
        true);
  }

  @Test
  void imagesTravelAsBytesAndAreNormalizedOnTheDevice() {
    Tensor image = Tensor.of(new int[] {0, 51, 255, 102, 0, 51}, 1, 2, 3).cast(DType.UINT8);
    ImageSteps steps =
        ImageSteps.decode().normalize(new double[] {0, 0, 1}, new double[] {1, 0.5, 1});
    Map<ImageSteps, float[]> cases =
        Map.of(
            steps,
            new float[] {0, 0.4f, 0.4f, 0, 0, -0.8f},
            steps.channelsLast().dtype(DType.FLOAT16),
            new float[] {0, 0.4f, 0, 0.4f, 0, -0.8f});
    cases.forEach(
        (each, expected) -> {
          LoadOptions options = new LoadOptions();
          options.addImages("x", Internals.program(each));
          try (TorchBatches batches = open(gpu, List.of(image).iterator(), options, 1 << 30)) {
            Tensor result = TorchTensors.toTensor(batches.next().get());
            assertThat(result.dtype()).isEqualTo(Internals.program(each).dtype());
            assertThat(result.toFloatArray()).containsExactly(expected, Assertions.within(1e-3f));
            assertThat(batches.stats().stage("transfer").bytes()).isEqualTo(image.byteSize());
          }
        });
  }

  @Test
  void transfersAheadOnItsOwnThreadInGroupsFromPinnedBuffers() throws InterruptedException {
    try (TorchBatches batches = open(gpu, 100, 1 << 30)) {
      uploads.acquire(2);
      List<TorchBatch> all = new ArrayList<>();
      batches.forEachRemaining(all::add);
      assertThat(all).hasSize(100);
      for (int i = 0; i < all.size(); i++) {
        assertThat(all.get(i).get().toIntArray()).hasSize(1000).containsOnly(i);
      }
    }
    assertThat(uploaders).containsExactly("spark-tensor-test-transfer");
    assertThat(2 + uploads.availablePermits()).as("copies, each of a whole group").isLessThan(100);
  }

  @Test
  void onTheCpuABufferIsKeptUntilItsBatchIsClosed() {
    TorchBatches batches = open(Placement.of(DeviceChoice.AUTO, null), 50, 1 << 30);
    TorchBatch first = batches.next();
    NDArray array = first.get();
    batches.forEach(batch -> assertThat(batch.get().getInt(0, 0)).isPositive());
    assertThat(array.toIntArray()).containsOnly(0);
    assertThat(BufferPool.totalBytes()).as("only the open batch is left").isEqualTo(4096);
    try (NDManager mine = NDManager.newBaseManager()) {
      array.attach(mine);
      first.close();
      assertThatThrownBy(array::toIntArray).isInstanceOf(IllegalStateException.class);
    }
    assertThatThrownBy(first::get).hasMessageContaining("closed");
  }

  @Test
  void failuresOfTransferAndOfPinningReachTheConsumer() {
    failAt = 1;
    try (TorchBatches batches = open(gpu, 10, 1 << 30)) {
      assertThat(batches.next().rows()).isEqualTo(1);
      assertThatThrownBy(batches::next).hasMessage("CUDA out of memory");
      assertThatThrownBy(batches::hasNext).hasMessage("CUDA out of memory");
    }
    cuda.allocationResult = 2;
    try (TorchBatches batches = open(gpu, 10, 1 << 30)) {
      assertThatThrownBy(batches::next)
          .hasMessageContainingAll("cuMemHostAlloc", "out of memory", "smaller batches");
    }
    assertThatThrownBy(() -> new PinnedMemory(cuda, 3)).hasMessageContaining("GPU 3");
  }

  @Test
  void batchesThatAreNeverClosedGiveAnErrorAndNotACrash() {
    try (TorchBatches batches = open(gpu, 1000, 1 << 20)) {
      assertThatThrownBy(() -> batches.forEachRemaining(batch -> {}))
          .hasMessageContaining("Close each batch");
    }
  }
}
