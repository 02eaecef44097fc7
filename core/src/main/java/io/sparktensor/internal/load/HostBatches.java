package io.sparktensor.internal.load;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.TaskEnvironment;
import io.sparktensor.internal.column.TaskResources;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * One pass of a loader, up to batches in host memory. Whoever drives it pulls one group at a time,
 * and closes each of its batches; a batch carries its resume state.
 */
public final class HostBatches implements PullIterator<HostGroup>, AutoCloseable {

  private final TaskResources workspace;
  private final LoadOptions options;
  private final StatsCounter meter;
  private final List<PrefetchStage<?, ?>> stages = new CopyOnWriteArrayList<>();
  private final BatchSampler feed;
  private final PullIterator<HostGroup> collated;
  private boolean stopped;

  /** Starts reading. */
  public HostBatches(
      TaskEnvironment host,
      LoadOptions options,
      List<ColumnType> columns,
      BatchTarget destination,
      StatsCounter meter,
      Function<TaskResources, BatchSampler> feed) {
    this.workspace = new TaskResources(host, options.threadCount(host), destination.staging());
    this.options = options;
    this.meter = meter;
    try {
      Collator collator = new Collator(columns, options, destination, workspace, meter);
      this.feed = feed.apply(workspace);
      // A function takes long enough over one batch, and each thread needs its own.
      long groupBytes =
          options.callsFunctions() ? 0 : Math.min(BatchGrouper.BYTES, maxQueuedBytes() / 4);
      PrefetchStage<List<BatchSampler.Batched>, HostGroup> stage =
          new PrefetchStage<>(
              new BatchGrouper(
                  this::read, () -> groupBytes / Math.max(1, collator.growth() / 4), meter),
              collator::collate,
              BatchGrouper::bytes,
              options.depth(workspace.threads().count()),
              maxQueuedBytes());
      stage.onWait(
          nanos -> meter.waitedFor(StatsCounter.Step.READ, nanos),
          nanos -> meter.waitedFor(StatsCounter.Step.COLLATE, nanos));

      this.collated = start("read", stage, workspace.threads().pool());
    } catch (RuntimeException | Error e) {
      workspace.close();
      throw e;
    }
  }

  private BatchSampler.@Nullable Batched read() {
    workspace.host().checkAlive().run();
    return feed.next();
  }

  @Override
  public @Nullable HostGroup next() {
    return collated.next();
  }

  /** Returns the state of a consumer that has taken no batch. */
  public ResumeState start() {
    return feed.start();
  }

  public StatsCounter meter() {
    return meter;
  }

  /**
   * Hands every group to {@code transfer} on one more thread, ahead of whoever pulls the results.
   */
  public <T> PullIterator<T> transferred(Function<HostGroup, T> transfer) {
    PrefetchStage<HostGroup, T> stage =
        new PrefetchStage<>(
            collated,
            group -> {
              long start = System.nanoTime();
              T moved = transfer.apply(group);
              meter.worked(StatsCounter.Step.TRANSFER, group.rows(), group.bytes(), start);
              return moved;
            },
            HostGroup::bytes,
            options.prefetch,
            maxQueuedBytes());
    stage.onWait(upstream -> {}, nanos -> meter.waitedFor(StatsCounter.Step.TRANSFER, nanos));
    return start("transfer", stage, Runnable::run);
  }

  /** Returns how much a stage may queue, so that the others and the open batches still fit. */
  public long maxQueuedBytes() {
    return Math.max(1, workspace.host().maxBytes() / 8);
  }

  /** Ends the reading and every thread. Batches that were handed out stay valid. */
  public synchronized void stop() {
    if (!stopped) {
      stopped = true;
      stages.forEach(PrefetchStage::close);
      Failures.closeAll(List.of(workspace.threads(), feed));
    }
  }

  /** Stops, and frees all memory but that of these batches. */
  public void keepOnly(Collection<HostBatch> batches) {
    stop();
    workspace.keepOnly(batches.stream().map(HostBatch::scope).collect(Collectors.toSet()));
  }

  /** Stops, and frees the memory of every batch. */
  @Override
  public void close() {
    Failures.closeAll(List.<AutoCloseable>of(this::stop, workspace));
  }

  private <T> PullIterator<T> start(String role, PrefetchStage<?, T> stage, Executor executor) {
    stages.add(stage);
    return stage.start(role, workspace.threads(), executor);
  }
}
