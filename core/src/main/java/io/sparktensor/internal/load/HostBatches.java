package io.sparktensor.internal.load;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.batch.Host;
import io.sparktensor.internal.batch.Selection;
import io.sparktensor.internal.batch.Source;
import io.sparktensor.internal.batch.Workspace;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * One pass of a loader, up to batches in host memory. Whoever drives it, a torch iterator or
 * another process, pulls one batch at a time and closes each.
 */
public final class HostBatches implements Source<HostBatch>, AutoCloseable {
  private final Workspace workspace;
  private final Pace pace;
  private final List<Stage<?, ?>> stages = new CopyOnWriteArrayList<>();
  private final Feed feed;
  private final Source<HostBatch> collated;

  /** Starts reading. */
  public HostBatches(
      Host host,
      Pace pace,
      Destination destination,
      Function<Workspace, Feed> feed,
      Function<Workspace, Collator> collator) {
    this.workspace = new Workspace(host, pace.threadCount(), destination.staging());
    this.pace = pace;
    try {
      Collator collation = collator.apply(workspace);
      this.feed = feed.apply(workspace);
      this.collated =
          start(
              "read",
              new Stage<>(
                  this.feed,
                  collation::collate,
                  Selection::bytes,
                  pace.prefetch(),
                  maxQueuedBytes()),
              workspace.threads().pool());
    } catch (RuntimeException | Error e) {
      workspace.close();
      throw e;
    }
  }

  @Override
  public @Nullable HostBatch next() {
    return collated.next();
  }

  /** Hands every batch to {@code work} on one more thread, ahead of whoever pulls the results. */
  public <T> Source<T> ahead(String role, Function<HostBatch, T> work) {
    return start(
        role,
        new Stage<>(collated, work, HostBatch::bytes, pace.prefetch(), maxQueuedBytes()),
        Runnable::run);
  }

  /** Returns how much a stage may queue, or a consumer keep open, so that the rest still fits. */
  public long maxQueuedBytes() {
    return workspace.host().maxBytes() / 8;
  }

  /** Ends the reading and every thread. Batches that were handed out stay valid. */
  public void stop() {
    stages.forEach(Stage::close);
    Failures.closeAll(List.of(workspace.threads(), feed));
  }

  /** Stops, and frees the memory of every batch. */
  @Override
  public void close() {
    Failures.closeAll(List.<AutoCloseable>of(this::stop, workspace));
  }

  private <T> Source<T> start(String role, Stage<?, T> stage, Executor executor) {
    stages.add(stage);
    return stage.start(role, workspace.threads(), executor);
  }
}
