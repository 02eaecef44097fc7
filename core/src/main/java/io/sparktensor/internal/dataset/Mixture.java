package io.sparktensor.internal.dataset;

import io.sparktensor.TensorException;
import io.sparktensor.internal.block.RowCodec;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.order.EpochOrder;
import io.sparktensor.internal.order.SourceInterleaver;
import io.sparktensor.internal.order.StepSchedule;
import io.sparktensor.internal.table.StoredTable;
import java.io.Reader;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.function.Consumer;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * Datasets that are read in given proportions, each whole or sampled by weight. It implements the
 * public {@code Recipe}.
 *
 * @param interleaver follows from the plan and the sources' rows
 * @param rows the rows of an epoch, which follow likewise
 */
public record Mixture(List<Source> sources, Plan plan, SourceInterleaver interleaver, long rows)
    implements ShardableDataset {
  private static final int MOST_SOURCES = 1024;

  public record Source(OpenedDataset dataset, @Nullable RowWeights weights) {}

  /**
   * What the user asked for, which holds for any revision of the sources.
   *
   * @param weights with none, each source's weight is its number of rows
   * @param rows the rows of an epoch, or 0 if the sources end it
   * @param sourceColumn the name of a column to add, with the index of each row's source
   */
  record Plan(List<Double> weights, long rows, boolean untilAll, @Nullable String sourceColumn)
      implements Serializable {
    Mixture of(List<Source> sources) {
      SourceInterleaver interleaver =
          new SourceInterleaver(
              weights.stream().mapToDouble(weight -> weight).toArray(),
              sources.stream().mapToLong(source -> source.dataset().rows()).toArray());
      return new Mixture(
          sources, this, interleaver, rows > 0 ? rows : interleaver.turnsUntil(untilAll, 1));
    }
  }

  /**
   * Returns a mix whose epoch ends when one source has given all its rows. With no weights, each
   * source's weight is its number of rows.
   */
  public static Mixture of(List<Source> given, double[] weights) {
    if (given.isEmpty() || given.size() > MOST_SOURCES) {
      throw new TensorException(
          "There are %d sources. Give from 1 to %d.".formatted(given.size(), MOST_SOURCES));
    }
    OpenedDataset first = given.get(0).dataset();
    List<Source> sources = new ArrayList<>();
    Map<String, String> wanted = columnTypes(first);
    for (Source source : given) {
      if (source.dataset().rows() == 0 || !columnTypes(source.dataset()).equals(wanted)) {
        throw new TensorException(
            "%s has %d rows of %s, and the first source has %s. Give some rows, and select the same columns in the same types."
                .formatted(
                    source.dataset(),
                    source.dataset().rows(),
                    columnTypes(source.dataset()),
                    wanted));
      }
      sources.add(new Source(source.dataset().select(first.names()), source.weights()));
    }
    if ((weights.length > 0 && weights.length != sources.size())
        || !Arrays.stream(weights).allMatch(each -> each > 0 && Double.isFinite(each))) {
      throw new TensorException(
          "The weights are %s. Give a number above 0 for each of the %d sources."
              .formatted(Arrays.toString(weights), sources.size()));
    }
    requireSameClasses(sources);
    return new Plan(Arrays.stream(weights).boxed().toList(), 0, false, null).of(sources);
  }

  private static void requireSameClasses(List<Source> sources) {
    Map<String, List<String>> known = new HashMap<>();
    for (Source source : sources) {
      for (Map.Entry<String, List<String>> own : source.dataset().classes().entrySet()) {
        List<String> first = known.computeIfAbsent(own.getKey(), none -> own.getValue());
        if (!first.equals(own.getValue())) {
          throw new TensorException(
              "The column \"%s\" of %s has the classes %s, and an earlier source has %s, so one number would stand for two classes. Number the labels of all sources by one list of classes."
                  .formatted(
                      own.getKey(),
                      source.dataset(),
                      own.getValue().stream().limit(20).toList(),
                      first.stream().limit(20).toList()));
        }
      }
    }
  }

  public Mixture withAllRows() {
    return new Plan(plan.weights, 0, true, plan.sourceColumn).of(sources);
  }

  public Mixture withRows(long count) {
    return new Plan(plan.weights, count, false, plan.sourceColumn).of(sources);
  }

  public Mixture withSourceColumn(String name) {
    return new Plan(plan.weights, plan.rows, plan.untilAll, name).of(sources);
  }

  public @Nullable String sourceColumn() {
    return plan.sourceColumn;
  }

  @Override
  public boolean untilAll() {
    return plan.untilAll;
  }

  @Override
  public List<String> revisions() {
    return sources.stream().flatMap(source -> source.dataset().revisions().stream()).toList();
  }

  @Override
  public Mixture at(List<String> revisions) {
    List<Source> earlier = new ArrayList<>();
    for (Source source : sources) {
      OpenedDataset then = source.dataset().at(List.of(revisions.get(earlier.size())));
      RowWeights weights = source.weights();
      boolean isOutdated = !then.identity().equals(source.dataset().identity());
      earlier.add(new Source(then, weights != null && isOutdated ? weights.of(then) : weights));
    }
    return plan.of(earlier);
  }

  /** A turn gives a row to each lane, so an epoch with all rows is rounded up to whole turns. */
  @Override
  public long rows(EpochOrder.Settings settings) {
    return settings.restarts()
        ? interleaver.turnsUntil(true, settings.lanes()) * settings.lanes()
        : rows;
  }

  @Override
  public long textScale() {
    return sources.stream().mapToLong(source -> source.dataset().textScale()).max().orElseThrow();
  }

  /** Returns the row of the mix that an epoch starts at. */
  long firstRow(EpochOrder.Settings settings, int epoch) {
    return settings.restarts() ? 0 : Math.multiplyExact(rows, epoch);
  }

  /** Returns the pass that each source counts from in an epoch. */
  int[] firstPasses(EpochOrder.Settings settings, int epoch) {
    int[] passes = new int[sources.size()];
    if (settings.restarts()) {
      long[] turns = interleaver.counts(rows(settings) / settings.lanes());
      for (int i = 0; i < turns.length; i++) {
        long each =
            StepSchedule.ceilDiv(turns[i] * settings.lanes(), sources.get(i).dataset().rows());
        passes[i] = Math.toIntExact(epoch * each);
      }
    }
    return passes;
  }

  /** The sources share the window equally, and the span by their weights. */
  EpochOrder.Settings settingsOf(int source, EpochOrder.Settings given) {
    long span =
        StepSchedule.ceilDiv(
            Math.multiplyExact(interleaver.weight(source), given.span()),
            interleaver.totalWeight());
    return new EpochOrder.Settings(
        given.shuffled(),
        given.seed() + source,
        given.lanes(),
        Math.max(1, given.windowBytes() / sources.size()),
        given.span() == 1 || sources.get(source).dataset().isShuffled()
            ? 1
            : (int) Math.max(2, span),
        given.restarts());
  }

  /** Returns each column's type. It reads a block, since a manifest has only numeric types. */
  private static Map<String, String> columnTypes(OpenedDataset dataset) {
    Map<String, String> columnTypes = new TreeMap<>();
    if (dataset.rows() > 0) {
      try (BlockStore.Mapped first = dataset.map(0)) {
        RowCodec codec = first.block().schema().codec();
        for (ColumnType column : codec.columns()) {
          columnTypes.put(
              column.name(),
              column.isTensor()
                  ? column.spec().toString()
                  : codec.layout(columnTypes.size()).type());
        }
      }
    }
    return columnTypes;
  }

  @Override
  public String kind() {
    return "a recipe";
  }

  @Override
  public String identity() {
    StringJoiner text = new StringJoiner(";").add(Long.toString(rows));
    for (int i = 0; i < sources.size(); i++) {
      RowWeights weights = sources.get(i).weights();
      text.add(
          String.join(
              ",",
              sources.get(i).dataset().identity(),
              Long.toString(interleaver.weight(i)),
              weights == null ? "" : weights.name()));
    }
    return StoredTable.digest(text.toString());
  }

  @Override
  public List<ColumnType> columns() {
    return sources.get(0).dataset().columns();
  }

  @Override
  public void requireRoom(EpochOrder.Settings settings, int lanes) {
    List<BlockCache.Need> needs = new ArrayList<>();
    for (Source source : sources) {
      needs.add(
          source.dataset().cacheNeed(source.weights(), settingsOf(needs.size(), settings), lanes));
    }
    BlockCache.requireAll(needs);
  }

  @Override
  public Opener reference() {
    List<Sent> sent =
        sources.stream().map(p -> new Sent(p.dataset().reference(), p.weights())).toList();
    return new Reference(sent, plan);
  }

  private record Sent(OpenedDataset.Reference dataset, @Nullable RowWeights weights)
      implements Serializable {}

  private record Reference(List<Sent> sources, Plan plan) implements Opener {
    @Override
    public Mixture open() {
      List<Source> opened =
          sources.stream().map(p -> new Source(p.dataset().open(), p.weights())).toList();
      return plan.of(opened);
    }
  }

  @Override
  public Reader reader(EpochOrder.Settings settings, int epoch) {
    return new MixReader(this, settings, epoch);
  }

  @Override
  public String toString() {
    return "the recipe of " + sources.stream().map(Source::dataset).toList();
  }

  private static final class MixReader implements Reader {
    private final Mixture mixture;
    private final EpochOrder.Settings settings;
    private final long first;
    private final int[] firstPasses;
    private final BlockFetcher fetcher = new BlockFetcher();

    /** For each source, the readers of its latest passes, by their number. */
    private final Map<Integer, TreeMap<Integer, WindowReader>> passes = new HashMap<>();

    private LongStream.Builder numbers = LongStream.builder();

    MixReader(Mixture mixture, EpochOrder.Settings settings, int epoch) {
      this.mixture = mixture;
      this.settings = settings;
      this.first = mixture.firstRow(settings, epoch);
      this.firstPasses = mixture.firstPasses(settings, epoch);
    }

    @Override
    public void select(
        StepSchedule.Run run, boolean ahead, RowSelection into, Consumer<Runnable> releases) {
      int lanes = settings.lanes();
      long start = first + (run.from() - run.laneStart()) * lanes + run.lane();
      for (SourceInterleaver.SourceRun each :
          mixture.interleaver.runs(start, run.to() - run.from(), lanes)) {
        readerOf(each.source(), firstPasses[each.source()] + each.pass())
            .select(each.run(), ahead, into, releases);
        for (long i = 0; i < each.run().to() - each.run().from(); i++) {
          numbers.add((each.first() + i * lanes) * mixture.sources.size() + each.source());
        }
      }
    }

    private WindowReader readerOf(int source, int pass) {
      TreeMap<Integer, WindowReader> own = passes.computeIfAbsent(source, none -> new TreeMap<>());
      Map<Integer, WindowReader> over = own.headMap(pass - 1);
      over.values().forEach(WindowReader::leave);
      over.clear();
      Source read = mixture.sources.get(source);
      return own.computeIfAbsent(
          pass,
          none ->
              new WindowReader(
                  read.dataset(),
                  read.weights(),
                  mixture.settingsOf(source, settings),
                  pass,
                  fetcher));
    }

    @Override
    public MixedRows mixedRows() {
      MixedRows mixedRows =
          new MixedRows(numbers.build().toArray(), mixture.sources.size(), mixture.sourceColumn());
      numbers = LongStream.builder();
      return mixedRows;
    }

    @Override
    public void close() {
      fetcher.close();
    }
  }
}
