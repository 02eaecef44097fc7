package io.sparktensor.internal.load;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.Batcher;
import io.sparktensor.internal.column.Selection;
import io.sparktensor.internal.column.Source;
import io.sparktensor.internal.dataset.State;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.LongConsumer;
import java.util.function.UnaryOperator;
import java.util.zip.CRC32C;
import org.jspecify.annotations.Nullable;

/**
 * One pass over some rows: shuffles them if a buffer was asked for, batches them, numbers the
 * batches, and skips those that a resumed state has seen. Skipped batches are never collated.
 */
public final class Epoch implements Feed {
  private final int epoch;
  private final LoadOptions options;
  private final Map<String, String> signature;
  private final Fingerprint fingerprint;
  private final State start;
  private final List<AutoCloseable> resources = new ArrayList<>();
  private Source<Selection> batches = () -> null;
  private long step;

  /** Identifies the data, as far as it is known. */
  interface Fingerprint {
    default void add(Selection batch) {}

    String value();
  }

  Epoch(int epoch, LoadOptions options, Map<String, String> signature, Fingerprint fingerprint) {
    this.epoch = Checks.atLeast("The epoch", epoch, 0);
    this.options = options;
    this.signature = signature;
    this.fingerprint = fingerprint;
    State resume = options.resume;
    this.start =
        resume != null && epoch <= resume.epoch()
            ? resume
            : new State(State.VERSION, epoch, 0, fingerprint.value(), signature);
  }

  /**
   * Returns a pass over rows that are read once, as they come. Such a state identifies the rows
   * that were consumed, since the rest are not known yet.
   *
   * @param stream numbers this stream among those that share a seed
   * @param resumable whether to pay for that
   */
  public static Feed ofStream(
      int epoch,
      LoadOptions options,
      Source<Records> rows,
      RecordLayout layout,
      int stream,
      boolean resumable,
      Meter meter) {
    Map<String, String> signature = options.signature(1, "stream");
    if (options.resume != null) {
      checkOptions(options.resume, signature);
    }
    boolean fills = options.evening == LoadOptions.Evening.FILL && options.budget == null;
    return new Epoch(epoch, options, signature, new Consumed(layout, resumable))
        .over(
            rows,
            layout,
            Mix.of(options.seed, Mix.SHUFFLE, epoch, stream),
            meter::dropped,
            batches -> fills ? filled(batches, options.maxRows()) : batches);
  }

  private static Source<Selection> filled(Source<Selection> batches, int size) {
    return () -> {
      try (Selection batch = batches.next()) {
        return batch == null ? null : batch.filled(batch.size(), size);
      }
    };
  }

  Epoch over(
      Source<Records> rows,
      RecordLayout layout,
      long seed,
      LongConsumer dropped,
      UnaryOperator<Source<Selection>> evening) {
    Source<Records> ordered = rows;
    if (options.shuffle == LoadOptions.Shuffle.BUFFER) {
      ShuffleBuffer buffer = new ShuffleBuffer(rows, options.bufferBytes, seed);
      resources.add(buffer);
      ordered = buffer;
    }
    Budget budget = options.budget;
    if (budget == null) {
      batches = evening.apply(byRows(ordered, dropped));
    } else {
      BudgetBatcher buckets =
          new BudgetBatcher(ordered, budget, options, layout.indexOf(budget.column()), dropped);
      resources.add(buckets);
      batches = evening.apply(buckets);
    }
    return this;
  }

  private Source<Selection> byRows(Source<Records> rows, LongConsumer dropped) {
    Batcher batcher =
        new Batcher(rows::next, options.maxRows(), options.maxBatchBytes, Batcher.Overflow.REFUSE);
    return () -> {
      Selection batch = batcher.next();
      if (batch == null || !options.dropLast || batch.size() == options.maxRows()) {
        return batch;
      }
      dropped.accept(batch.size());
      batch.close();
      return null;
    };
  }

  static void checkOptions(State state, Map<String, String> signature) {
    Map<String, String> saved = state.options();
    List<String> differences =
        signature.keySet().stream()
            .filter(name -> !Objects.equals(saved.get(name), signature.get(name)))
            .map(
                name ->
                    "%s was %s and is now %s".formatted(name, saved.get(name), signature.get(name)))
            .toList();
    if (!differences.isEmpty()) {
      throw new TensorException(
          "Cannot resume from this state: "
              + String.join("; ", differences)
              + ". Use the options and the call that made it, or start without it.");
    }
  }

  static void checkData(State state, String fingerprint, boolean hasItsSteps) {
    if (!hasItsSteps || !state.data().equals(fingerprint)) {
      throw new TensorException(
          "Cannot resume from step %d of this state: it was made on other data (%s), or on this data (%s) in another order. Load the same rows, with a key if their files or partitions may differ; or start without it."
              .formatted(state.step(), state.data(), fingerprint));
    }
  }

  @Override
  public State start() {
    return start;
  }

  @Override
  public @Nullable Batched next() {
    if (epoch < start.epoch()) {
      return null;
    }
    while (step < start.step()) {
      try (Selection seen = take()) {
        if (seen == null || step == start.step()) {
          checkData(start, fingerprint.value(), seen != null);
        }
      }
    }
    Selection batch = take();
    return batch == null
        ? null
        : new Batched(batch, new State(State.VERSION, epoch, step, fingerprint.value(), signature));
  }

  private @Nullable Selection take() {
    Selection batch = batches.next();
    if (batch != null) {
      step++;
      fingerprint.add(batch);
    }
    return batch;
  }

  @Override
  public void close() {
    Failures.closeAll(resources);
  }

  private static final class Consumed implements Fingerprint {
    private final CRC32C checksum = new CRC32C();
    private final long schema;
    private final boolean enabled;
    private long rows;

    Consumed(RecordLayout layout, boolean enabled) {
      this.schema = layout.fingerprint();
      this.enabled = enabled;
    }

    @Override
    public void add(Selection batch) {
      for (int i = 0; enabled && i < batch.size(); i++) {
        checksum.update(((Records) batch.chunk(i)).framed(batch.row(i)).position(Framer.FRAME));
      }
      rows += batch.size();
    }

    @Override
    public String value() {
      return "first " + rows + " rows, " + Long.toHexString(Mix.of(schema, checksum.getValue()));
    }
  }
}
