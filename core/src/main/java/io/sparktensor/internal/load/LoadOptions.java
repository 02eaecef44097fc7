package io.sparktensor.internal.load;

import io.sparktensor.Batch;
import io.sparktensor.RowTransform;
import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.block.ElementBudget;
import io.sparktensor.internal.block.Exchange;
import io.sparktensor.internal.block.MetadataColumn;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.NumberCoercion;
import io.sparktensor.internal.column.TaskEnvironment;
import io.sparktensor.internal.column.TaskResources;
import io.sparktensor.internal.image.ImageProgram;
import io.sparktensor.internal.order.UnevenSteps;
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

/**
 * A loader's options, as they are sent to executors. Change only a fresh {@link #clone}, and
 * replace its collections, which clones share.
 *
 * <p>The public loaders document each option. One that changes which rows are in which batch must
 * also go into the states: in {@link #signature} for a DataFrame, and in {@link DatasetShard} for a
 * dataset.
 */
public final class LoadOptions implements Serializable, Cloneable {
  @Serial private static final long serialVersionUID = 1;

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

    /** The name that states store. */
    private final String source;

    StreamOrder(String source) {
      this.source = source;
    }
  }

  public @Nullable Integer batchSize;
  public @Nullable ElementBudget budget;
  public long maxBatchBytes = 1L << 30;
  public boolean dropLast;
  public UnevenSteps uneven = UnevenSteps.SHRINK;

  /** With {@link UnevenSteps#FILL}, the added column that tells real rows from filler. */
  public @Nullable String realColumn;

  public long seed;
  public Shuffle shuffle = Shuffle.NONE;
  public long bufferBytes;
  public boolean shufflesPartitions;
  public @Nullable String key;
  public boolean exchange = true;
  public @Nullable ResumeState resume;

  // For datasets. Null means the value in the resumed state, or else the default.
  public @Nullable Integer lanes;
  public @Nullable Long windowBytes;
  public @Nullable Integer spanBlocks;

  public Map<String, ColumnRule> rules = Map.of();
  public @Nullable TensorFunction<Batch, ?> collateFunction;
  public List<RowTransform> transforms = List.of();
  public Map<String, ImageProgram> images = Map.of();

  /** How many rows an epoch may skip. If null, the first row that fails throws its own error. */
  public @Nullable Integer maxErrors;

  public String device = "auto";
  public boolean progress;
  public int prefetch = 2;

  /** Null for as many as suit the machine that runs the loader. */
  public @Nullable Integer threads;

  /** Returns the most rows in a batch. A budget sets no limit of its own. */
  public int maxRows() {
    return batchSize != null ? batchSize : budget == null ? DEFAULT_BATCH_SIZE : Integer.MAX_VALUE;
  }

  /**
   * Returns a copy with each column's name mapped by {@code spelling}. With a transform the rules
   * keep their names, since they may be for columns that it adds.
   */
  public LoadOptions spelled(UnaryOperator<String> spelling) {
    LoadOptions copy = clone();
    copy.key = key == null ? null : spelling.apply(key);
    copy.budget =
        budget == null
            ? null
            : new ElementBudget(
                spelling.apply(budget.column()), budget.elements(), budget.bounds());
    if (transforms.isEmpty()) {
      copy.rules = new HashMap<>();
      rules.forEach((name, rule) -> copy.rules.merge(spelling.apply(name), rule, ColumnRule::and));
    }
    copy.images = new HashMap<>();
    images.forEach((name, steps) -> copy.images.put(spelling.apply(name), steps));
    return copy;
  }

  /** Returns whether a spool holds its rows in a random order. */
  public boolean mixesSpool() {
    return key != null || shuffle == Shuffle.FULL || (shuffle == Shuffle.BUFFER && exchange);
  }

  /**
   * Returns the order of a stream's input. A shuffle buffer mixes only neighbours, so it needs its
   * input shuffled too. A resumed job keeps the order of its state.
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
      checkRules(columns);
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
    if (dropLast && uneven == UnevenSteps.FILL) {
      throw new TensorException(
          "dropLast drops the rows that fillUneven would fill up. Choose one of them.");
    }
  }

  /** Refuses a rule for a column that is not there, or that it does not suit. */
  void checkRules(List<ColumnType> columns) {
    for (String name : rules.keySet()) {
      ColumnType column =
          columns.stream()
              .filter(each -> each.name().equals(name))
              .findFirst()
              .orElseThrow(
                  () -> Checks.noColumn(name, columns.stream().map(ColumnType::name).toList()));
      String text = rule(name).text();
      if (text != null && column.form() != ColumnType.Form.OTHER) {
        throw new TensorException(
            "Column \"%s\" holds numbers, and its fill is \"%s\". Give a number."
                .formatted(name, text));
      }
      // With a dtype, its values will tell whether they are decimals, dates or times.
      if (column.form() == ColumnType.Form.OTHER
          && (rule(name).dtype() == null || text != null)
          && (text == null || !rule(name).equals(ColumnRule.DEFAULT.withText(text)))) {
        throw NumberCoercion.refusal(name);
      }
    }
  }

  public void shuffle(Shuffle how, long shuffleSeed) {
    shuffle = how;
    seed = shuffleSeed;
  }

  public void evenOut(UnevenSteps how, @Nullable String mask) {
    uneven = how;
    realColumn = mask;
  }

  public ColumnRule rule(String column) {
    return rules.getOrDefault(column, ColumnRule.DEFAULT);
  }

  public void changeRule(String column, UnaryOperator<ColumnRule> change) {
    rules = new HashMap<>(rules);
    rules.put(column, change.apply(rule(column)));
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

  /**
   * Returns the version of the states to write. A resumed job keeps that of its state, since
   * fingerprints differ between versions.
   */
  int stateVersion() {
    return resume == null ? ResumeState.VERSION : resume.version();
  }

  boolean resumesVersion1() {
    return stateVersion() == 1;
  }

  /** Returns the metadata columns that blocks need. A stream with no state needs the fewest. */
  public List<MetadataColumn> metadataColumns(boolean resumable) {
    List<MetadataColumn> metadataColumns = new ArrayList<>();
    if (resumable || needsSpool() || changesRows()) {
      metadataColumns.add(MetadataColumn.ID);
    }
    if (resumable || needsSpool()) {
      metadataColumns.add(MetadataColumn.HASH);
    }
    if (shuffle == Shuffle.BUFFER || resumesVersion1()) {
      metadataColumns.add(MetadataColumn.SIZE);
    }
    if (budget != null) {
      metadataColumns.add(MetadataColumn.ELEMENTS);
    }
    return metadataColumns;
  }

  /** Seals a spool whose rows came in the input's order. Only a key reorders them. */
  public void sealInOrder(Spool spool) {
    if (key == null) {
      spool.seal();
    } else {
      sealExchanged(spool, null);
    }
  }

  /** Seals a spool whose rows came in any order. With no stretch, it keeps them all. */
  public void sealExchanged(Spool spool, Exchange.@Nullable Stretch stretch) {
    spool.seal(new Exchange(seed, 1), stretch, key, key == null && shuffle == Shuffle.NONE);
  }

  boolean changesRows() {
    return !transforms.isEmpty() || !images.isEmpty();
  }

  boolean callsFunctions() {
    return collateFunction != null || changesRows();
  }

  public int threadCount(TaskEnvironment environment) {
    if (threads != null) {
      return threads;
    }
    return callsFunctions()
        ? Math.min(MOST_THREADS, environment.cores().getAsInt())
        : TaskResources.defaultThreads(environment);
  }

  /**
   * Returns how many groups may be ready or under way. Threads share the gather of one batch, so
   * two groups keep them busy. A collate function runs on one thread, so then each needs a group.
   */
  int depth(int threadCount) {
    return prefetch + Math.min(threadCount, collateFunction == null ? 2 : Integer.MAX_VALUE) - 1;
  }

  /**
   * Returns the options that decide which of a DataFrame's rows are in which batch. States store
   * these names and values.
   */
  Map<String, String> signature(int workers, String source) {
    Map<String, String> signature = new TreeMap<>();
    signature.put("batchSize", Integer.toString(maxRows()));
    signature.put("elementBudget", budget == null ? "none" : budget.toString());
    signature.put("dropLast", Boolean.toString(dropLast));
    signature.put("uneven", uneven.name().toLowerCase(Locale.ROOT));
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
