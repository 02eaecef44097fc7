package io.sparktensor.internal.load;

import io.sparktensor.RowTransform;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.block.ElementBudget;
import io.sparktensor.internal.block.Exchange;
import io.sparktensor.internal.block.MetadataColumn;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.TaskEnvironment;
import io.sparktensor.internal.column.TaskResources;
import io.sparktensor.internal.image.ImageProgram;
import java.io.Serial;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** A loader's options, as they travel to executors. Whoever changes one works on a copy. */
public final class LoadOptions implements Serializable, Cloneable {
  @Serial private static final long serialVersionUID = 1;

  public static final int DEFAULT_MAX_ERRORS = 100;
  private static final int DEFAULT_BATCH_SIZE = 256;
  private static final int MOST_THREADS = 64;

  public enum Shuffle {
    NONE,
    /** A permutation of the whole spool. */
    FULL,
    /** Random picks from a buffer of {@link #bufferBytes}. */
    BUFFER
  }

  /** The order in which a pass on the driver that has no spool takes its input. */
  public enum StreamOrder {
    INPUT("stream"),
    /** Only states of earlier releases have it. */
    PARTITIONS("stream of shuffled partitions"),
    /** Shuffles the files of a query that reads each by itself, and the partitions of any other. */
    FILES("stream of shuffled files");

    /** It is stored in states. */
    private final String source;

    StreamOrder(String source) {
      this.source = source;
    }
  }

  /** How workers come to take the same number of steps. */
  public enum Evening {
    SHRINK,
    DROP,
    FILL
  }

  public @Nullable Integer batchSize;
  public @Nullable ElementBudget budget;
  public long maxBatchBytes = 1L << 30;
  public boolean dropLast;
  public Evening evening = Evening.SHRINK;

  /** With {@link Evening#FILL}, the added column that tells real rows from filler. */
  public @Nullable String realColumn;

  public long seed;
  public Shuffle shuffle = Shuffle.NONE;
  public long bufferBytes;
  public boolean shufflesPartitions;
  public @Nullable String key;
  public boolean exchange = true;
  public @Nullable ResumeState resume;

  // For opened data. Each is null for that of the resumed state, or else the default.
  public @Nullable Integer lanes;
  public @Nullable Long windowBytes;
  public @Nullable Integer spanBlocks;

  public CollateOptions collation = CollateOptions.DEFAULT;
  public List<RowTransform> transforms = List.of();
  public Map<String, ImageProgram> images = Map.of();

  /** How many rows a pass may skip. Null for none, with the first one's own failure. */
  public @Nullable Integer maxErrors;

  public int prefetch = 2;

  /** Null for as many as suit the machine that runs the loader. */
  public @Nullable Integer threads;

  /** Returns the most rows in a batch. A budget sets no limit of its own. */
  public int maxRows() {
    return batchSize != null ? batchSize : budget == null ? DEFAULT_BATCH_SIZE : Integer.MAX_VALUE;
  }

  /**
   * Returns a copy with other names. Beside a transform, a rule may be for a column that it adds.
   */
  public LoadOptions spelled(UnaryOperator<String> spelling) {
    LoadOptions copy = clone();
    copy.key = key == null ? null : spelling.apply(key);
    copy.budget =
        budget == null
            ? null
            : new ElementBudget(
                spelling.apply(budget.column()), budget.elements(), budget.bounds());
    copy.collation = transforms.isEmpty() ? collation.spelled(spelling) : collation;
    copy.images = new HashMap<>();
    images.forEach((name, steps) -> copy.images.put(spelling.apply(name), steps));
    return copy;
  }

  /** Returns whether a spool holds its rows in a random order. */
  public boolean mixesSpool() {
    return key != null || shuffle == Shuffle.FULL || (shuffle == Shuffle.BUFFER && exchange);
  }

  /**
   * A buffer mixes only neighbours, so it needs its input shuffled. A resumed job keeps its order.
   */
  public StreamOrder streamOrder() {
    if (!shufflesPartitions && shuffle != Shuffle.BUFFER) {
      return StreamOrder.INPUT;
    }
    String saved = resume == null ? null : resume.options().get("source");
    if (StreamOrder.PARTITIONS.source.equals(saved)) {
      return StreamOrder.PARTITIONS;
    }
    return !shufflesPartitions && StreamOrder.INPUT.source.equals(saved)
        ? StreamOrder.INPUT
        : StreamOrder.FILES;
  }

  /** Refuses options that do not fit the columns, or each other. */
  public void check(List<ColumnType> columns) {
    if (!changesRows()) {
      collation.check(columns);
    }
    List<String> names = columns.stream().map(ColumnType::name).toList();
    for (String name : images.keySet()) {
      if (!names.contains(name)) {
        throw Checks.noColumn(name, names);
      }
    }
    if (columns.stream().anyMatch(column -> column.name().equals(realColumn))) {
      throw new TensorException(
          "There is a column \"%s\" already. Give fillUneven a new name for its mask."
              .formatted(realColumn));
    }
    if (dropLast && evening == Evening.FILL) {
      throw new TensorException(
          "dropLast drops the rows that fillUneven would fill up. Choose one of them.");
    }
  }

  public void even(Evening how, @Nullable String mask) {
    evening = how;
    realColumn = mask;
  }

  public void addImages(String column, ImageProgram steps) {
    images = new HashMap<>(images);
    images.put(column, steps);
  }

  public void addTransform(RowTransform transform) {
    transforms = Stream.concat(transforms.stream(), Stream.of(transform)).toList();
  }

  /** Returns whether the order cannot be known before every row has been seen. */
  public boolean needsSpool() {
    return shuffle == Shuffle.FULL || key != null;
  }

  /** Returns whether rows wait in a shuffle buffer or in length buckets. */
  public boolean reorders() {
    return shuffle == Shuffle.BUFFER || budget != null;
  }

  /** A load that resumes keeps the version of its state, whose fingerprint it has to compute. */
  int stateVersion() {
    return resume == null ? ResumeState.VERSION : resume.version();
  }

  boolean resumesVersion1() {
    return stateVersion() == 1;
  }

  /** Returns what must be noted of each row. A stream with no state needs the least. */
  public List<MetadataColumn> marks(boolean resumable) {
    List<MetadataColumn> marks = new ArrayList<>();
    if (resumable || needsSpool() || changesRows()) {
      marks.add(MetadataColumn.ID);
    }
    if (resumable || needsSpool()) {
      marks.add(MetadataColumn.HASH);
    }
    if (shuffle == Shuffle.BUFFER || resumesVersion1()) {
      marks.add(MetadataColumn.SIZE);
    }
    if (budget != null) {
      marks.add(MetadataColumn.ELEMENTS);
    }
    return marks;
  }

  /** Ends a spool that has all its rows in the input's order. Only a key reorders them. */
  public void sealInOrder(Spool spool) {
    if (key == null) {
      spool.seal();
    } else {
      sealExchanged(spool, null);
    }
  }

  /**
   * Ends a spool whose rows came in any order. With no stretch, it keeps all, as a lone worker
   * does.
   */
  public void sealExchanged(Spool spool, Exchange.@Nullable Stretch stretch) {
    spool.seal(new Exchange(seed, 1), stretch, key, key == null && shuffle == Shuffle.NONE);
  }

  boolean changesRows() {
    return !transforms.isEmpty() || !images.isEmpty();
  }

  boolean callsFunctions() {
    return collation.function() != null || changesRows();
  }

  public int threadCount(TaskEnvironment host) {
    if (threads != null) {
      return threads;
    }
    return callsFunctions()
        ? Math.min(MOST_THREADS, host.cores().getAsInt())
        : TaskResources.defaultThreads(host);
  }

  /**
   * Returns how many groups are ready or under way. Threads share the gather of one batch, so two
   * keep them busy; a function works on a batch alone, so then each thread needs its own.
   */
  int depth(int threadCount) {
    return prefetch
        + Math.min(threadCount, collation.function() == null ? 2 : Integer.MAX_VALUE)
        - 1;
  }

  /**
   * Returns what decides which rows are in which batch. The names and values are stored in states.
   */
  Map<String, String> signature(int workers, String source) {
    Map<String, String> signature = new TreeMap<>();
    signature.put("batchSize", Integer.toString(maxRows()));
    signature.put("elementBudget", budget == null ? "none" : budget.toString());
    signature.put("dropLast", Boolean.toString(dropLast));
    signature.put("uneven", evening.name().toLowerCase(Locale.ROOT));
    signature.put("seed", Long.toString(seed));
    signature.put(
        "shuffle",
        shuffle == Shuffle.BUFFER
            ? "buffer of " + bufferBytes
            : shuffle.name().toLowerCase(Locale.ROOT));
    signature.put("key", key == null ? "none" : "column " + key);
    signature.put("workers", Integer.toString(workers));
    if (source.equals(StreamOrder.INPUT.source)) {
      signature.put("source", streamOrder().source);
    } else {
      signature.put("source", shufflesPartitions ? source + " of shuffled partitions" : source);
    }
    return signature;
  }

  @Override
  public LoadOptions clone() {
    try {
      return (LoadOptions) super.clone();
    } catch (CloneNotSupportedException e) {
      throw new AssertionError(e);
    }
  }
}
