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
 * One epoch of a loader, from the choice of rows to collated batches in host memory. The caller
 * pulls one group at a time, and closes each of its batches.
 */
public final class HostBatches implements PullIterator<HostGroup>, AutoCloseable {

  private final TaskResources resources;
  private final LoadOptions options;
  private final StatsCounter counter;
  private final List<PrefetchStage<?, ?>> stages = new CopyOnWriteArrayList<>();
  private final BatchSampler sampler;
  private final PullIterator<HostGroup> collated;
  private AutoCloseable atStop = () -> {};
  private boolean stopped;

  /** Starts reading. */
  public HostBatches(
      TaskEnvironment environment,
      LoadOptions options,
      List<ColumnType> columns,
      BatchTarget target,
      StatsCounter counter,
      Function<TaskResources, BatchSampler> sampler) {
    this.resources =
        new TaskResources(environment, options.threadCount(environment), target.staging());
    this.options = options;
    this.counter = counter;
    try {
      Collator collator = new Collator(columns, options, target, resources, counter);
      this.sampler = sampler.apply(resources);
      // With a user's function, batches are not grouped, so that each thread can work on one.
      long groupBytes =
          options.callsFunctions() ? 0 : Math.min(BatchGrouper.BYTES, maxQueuedBytes() / 4);
      PrefetchStage<List<BatchSampler.PlannedBatch>, HostGroup> stage =
          new PrefetchStage<>(
              new BatchGrouper(
                  this::read, () -> groupBytes / Math.max(1, collator.growth() / 4), counter),
              collator::collate,
              BatchGrouper::bytes,
              options.depth(resources.threads().count()),
              maxQueuedBytes());
      stage.onWait(
          nanos -> counter.waitedFor(StatsCounter.Stage.READ, nanos),
          nanos -> counter.waitedFor(StatsCounter.Stage.COLLATE, nanos));

      this.collated = start("read", stage, resources.threads().pool());
    } catch (RuntimeException | Error e) {
      resources.close();
      throw e;
    }
  }

  private BatchSampler.@Nullable PlannedBatch read() {
    resources.environment().checkAlive().run();
    return sampler.next();
  }

  @Override
  public @Nullable HostGroup next() {
    return collated.next();
  }

  /** Returns the resume state before the first batch. */
  public ResumeState start() {
    return sampler.start();
  }

  public StatsCounter counter() {
    return counter;
  }

  /** Adds a stage that calls {@code transfer} on each group, ahead and on its own thread. */
  public <T> PullIterator<T> transferred(Function<HostGroup, T> transfer) {
    PrefetchStage<HostGroup, T> stage =
        new PrefetchStage<>(
            collated,
            group -> {
              long start = System.nanoTime();
              T moved = transfer.apply(group);
              counter.worked(StatsCounter.Stage.TRANSFER, group.rows(), group.bytes(), start);
              return moved;
            },
            HostGroup::bytes,
            options.prefetch,
            maxQueuedBytes());
    stage.onWait(upstream -> {}, nanos -> counter.waitedFor(StatsCounter.Stage.TRANSFER, nanos));
    return start("transfer", stage, Runnable::run);
  }

  /** Returns how much a stage may queue, so that the others and the open batches still fit. */
  public long maxQueuedBytes() {
    return Math.max(1, resources.environment().maxBytes() / 8);
  }

  /** Closes {@code resource} once the reading has ended. */
  public synchronized HostBatches closing(AutoCloseable resource) {
    atStop = resource;
    return this;
  }

  /** Ends the reading and every thread. Batches that were handed out stay valid. */
  public synchronized void stop() {
    if (!stopped) {
      stopped = true;
      stages.forEach(PrefetchStage::close);
      Failures.closeAll(List.of(resources.threads(), sampler, atStop));
    }
  }

  /** Stops, and frees all memory but that of these batches. */
  public void keepOnly(Collection<HostBatch> batches) {
    stop();
    resources.keepOnly(batches.stream().map(HostBatch::arena).collect(Collectors.toSet()));
  }

  /** Stops, and frees the memory of every batch. */
  @Override
  public void close() {
    Failures.closeAll(List.<AutoCloseable>of(this::stop, resources));
  }

  private <T> PullIterator<T> start(String role, PrefetchStage<?, T> stage, Executor executor) {
    stages.add(stage);
    return stage.start(role, resources.threads(), executor);
  }
}
