package io.sparktensor.benchmarks;

import static java.util.Objects.requireNonNull;

import com.sun.jna.Native;
import com.sun.jna.Pointer;
import com.sun.jna.ptr.LongByReference;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.column.Chunk;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.column.StackedChunk;
import io.sparktensor.internal.column.TaskEnvironment;
import io.sparktensor.internal.load.BatchSampler;
import io.sparktensor.internal.load.BatchTarget;
import io.sparktensor.internal.load.HostBatch;
import io.sparktensor.internal.load.HostBatches;
import io.sparktensor.internal.load.LoadOptions;
import io.sparktensor.internal.load.StatsCounter;
import io.sparktensor.internal.memory.HostMemory;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.torch.internal.CudaDriver;
import io.sparktensor.torch.internal.PinnedMemory;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.concurrent.Semaphore;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * Heap chunks to GPU memory: the loader's own stages against chunk-by-chunk copies from pageable
 * memory. It needs only the CUDA driver, so that it runs on hosts whose torch does not match DJL's,
 * and for that it is the one benchmark that reaches into {@code internal} packages.
 */
public final class Staging {
  private static final int CHUNKS = 8;

  private static final int BATCHES = 20;
  private static final int[] ROW = {3, 224, 224};

  /** The driver calls that stand in for torch. */
  public interface Copies extends CudaDriver {
    int cuMemAlloc_v2(LongByReference address, long bytes);

    int cuMemFree_v2(long address);

    int cuMemcpyHtoD_v2(long target, Pointer source, long bytes);

    int cuMemcpyDtoH_v2(byte[] target, long source, long bytes);
  }

  private final Copies driver;
  private final PinnedMemory gpu;
  private final int chunkRows;
  private final List<Tensor> chunks = new ArrayList<>();
  private final List<ByteBuffer> pageable = new ArrayList<>();
  private final LongByReference target = new LongByReference();
  private final int chunkBytes;

  Staging(Copies driver, int chunkRows) {
    this.driver = driver;
    this.gpu = new PinnedMemory(driver, 0);
    this.chunkRows = chunkRows;
    this.chunkBytes = chunkRows * Shapes.size(DType.FLOAT32, ROW) * Float.BYTES;
    SplittableRandom random = new SplittableRandom(1);
    byte[] bytes = new byte[chunkBytes];
    for (int i = 0; i < CHUNKS; i++) {
      random.nextBytes(bytes);
      chunks.add(Tensor.fromBytes(DType.FLOAT32, bytes, Shapes.prepend(chunkRows, ROW)));
      pageable.add(ByteBuffer.allocateDirect(chunkBytes).put(bytes));
    }
  }

  /** Needs no Spark on the class path. */
  public static void main(String[] args) {
    Race.printHeader(System.out);
    run(5, System.out);
  }

  static void run(int passes, PrintStream out) {
    Staging staging;
    try {
      staging = new Staging(CudaDriver.load(Copies.class), 32);
    } catch (TensorException noGpu) {
      out.println("\nStaging was not run. " + noGpu.getMessage());
      return;
    }
    staging.race(passes, out);
  }

  void race(int passes, PrintStream out) {
    gpu.call("cuMemAlloc", () -> driver.cuMemAlloc_v2(target, (long) CHUNKS * chunkBytes));
    Race race =
        new Race("staging", passes).add("chunk by chunk from pageable memory", this::copyPageable);
    List<Pipeline> pipelines = IntStream.of(1, 2, 4, 8).mapToObj(Pipeline::new).toList();
    try {
      // First, while nothing else has put these bytes on the device.
      pipelines.get(pipelines.size() - 1).pass();
      verify();
      pipelines.forEach(
          pipeline ->
              race.add(
                  "gathered into pinned memory, " + pipeline.threads + " threads", pipeline::pass));
      race.run(out);
    } finally {
      pipelines.forEach(pipeline -> pipeline.batches.close());
      gpu.call("cuMemFree", () -> driver.cuMemFree_v2(target.getValue()));
    }
  }

  private long copyPageable() {
    for (int i = 0; i < BATCHES * CHUNKS; i++) {
      upload(pageable.get(i % CHUNKS), (long) (i % CHUNKS) * chunkBytes);
    }
    return (long) BATCHES * CHUNKS * chunkBytes;
  }

  private void upload(ByteBuffer bytes, long at) {
    gpu.call(
        "cuMemcpyHtoD",
        () ->
            driver.cuMemcpyHtoD_v2(
                target.getValue() + at, Native.getDirectBufferPointer(bytes), bytes.capacity()));
  }

  private void verify() {
    byte[] back = new byte[chunkBytes];
    for (int i = 0; i < CHUNKS; i++) {
      long source = target.getValue() + (long) i * chunkBytes;
      gpu.call("cuMemcpyDtoH", () -> driver.cuMemcpyDtoH_v2(back, source, chunkBytes));
      if (!Arrays.equals(back, chunks.get(i).toBytes())) {
        throw new IllegalStateException("Chunk " + i + " differs on the GPU.");
      }
    }
  }

  /** A loader that keeps its pinned buffers between passes, and works only while one is timed. */
  private final class Pipeline implements BatchTarget, BatchSampler {
    private final int threads;
    private final Semaphore allowed = new Semaphore(0);
    private final List<Chunk> columns =
        chunks.stream()
            .<Chunk>map(chunk -> new StackedChunk(Internals.view(chunk), null, false))
            .toList();
    private final HostBatches batches;
    private final PullIterator<Long> transferred;

    Pipeline(int threads) {
      this.threads = threads;
      List<ColumnType> types =
          List.of(ColumnType.tensor("x", TensorSpec.fixed(DType.FLOAT32, ROW)));
      LoadOptions options = new LoadOptions();
      options.threads = threads;
      TaskEnvironment host = TaskEnvironment.alone("staging", Long.MAX_VALUE);
      this.batches =
          new HostBatches(host, options, types, this, new StatsCounter(null), workspace -> this);
      this.transferred =
          batches.transferred(
              group -> {
                if (group.failure() != null) {
                  throw group.failure();
                }
                // Batches of this size travel alone.
                try (HostBatch batch = group.batches().get(0)) {
                  upload(
                      ((TensorView)
                              requireNonNull(((Map<?, ?>) requireNonNull(batch.result())).get("x")))
                          .bytes(),
                      0);
                  return batch.bytes();
                }
              });
    }

    long pass() {
      allowed.release(BATCHES);
      return LongStream.range(0, BATCHES).map(i -> requireNonNull(transferred.next())).sum();
    }

    @Override
    public PlannedBatch next() {
      try {
        allowed.acquire();
      } catch (InterruptedException e) {
        throw Failures.rethrow(e);
      }
      RowSelection rows = new RowSelection(0, CHUNKS * chunkRows);
      columns.forEach(
          chunk ->
              IntStream.range(0, chunkRows).forEach(row -> rows.add(chunk, row, chunk.bytes(row))));
      return new PlannedBatch(rows, start());
    }

    @Override
    public ResumeState start() {
      return new ResumeState(ResumeState.VERSION, 0, 0, 0, "", new TreeMap<>());
    }

    @Override
    public HostMemory staging() {
      return gpu;
    }

    @Override
    public DType accept(String name, DType dtype) {
      return dtype;
    }
  }
}
