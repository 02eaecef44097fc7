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
 * Opened data in given proportions, each whole or by weight: the inside of a Recipe.
 *
 * @param label the name of a column to add, with each row's source
 */
public record Mixture(
    List<Part> parts, SourceInterleaver blend, long rows, boolean untilAll, @Nullable String label)
    implements ShardableDataset {
  private static final int MOST_SOURCES = 1024;

  public record Part(OpenedDataset data, @Nullable RowWeights weights) {}

  /** Its epoch ends with the first source that does. With no weights, they count by their rows. */
  public static Mixture of(List<Part> given, double[] weights) {
    if (given.isEmpty() || given.size() > MOST_SOURCES) {
      throw new TensorException(
          "There are %d sources. Give from 1 to %d.".formatted(given.size(), MOST_SOURCES));
    }
    OpenedDataset first = given.get(0).data();
    List<Part> parts = new ArrayList<>();
    Map<String, String> wanted = forms(first);
    for (Part part : given) {
      if (part.data().rows() == 0 || !forms(part.data()).equals(wanted)) {
        throw new TensorException(
            "%s has %d rows of %s, and the first source has %s. Give some rows, and select the same columns in the same types."
                .formatted(part.data(), part.data().rows(), forms(part.data()), wanted));
      }
      parts.add(new Part(part.data().select(first.names()), part.weights()));
    }
    long[] rows = parts.stream().mapToLong(part -> part.data().rows()).toArray();
    if ((weights.length > 0 && weights.length != rows.length)
        || !Arrays.stream(weights).allMatch(each -> each > 0 && Double.isFinite(each))) {
      throw new TensorException(
          "The weights are %s. Give a number above 0 for each of the %d sources."
              .formatted(Arrays.toString(weights), rows.length));
    }
    SourceInterleaver blend = new SourceInterleaver(weights, rows);
    requireSameClasses(parts);
    return new Mixture(parts, blend, blend.turnsUntil(false, 1), false, null);
  }

  private static void requireSameClasses(List<Part> parts) {
    Map<String, List<String>> known = new HashMap<>();
    for (Part part : parts) {
      for (Map.Entry<String, List<String>> own : part.data().classes().entrySet()) {
        List<String> first = known.computeIfAbsent(own.getKey(), none -> own.getValue());
        if (!first.equals(own.getValue())) {
          throw new TensorException(
              "The column \"%s\" of %s has the classes %s, and an earlier source has %s, so one number would stand for two classes. Number the labels of all sources by one list of classes."
                  .formatted(
                      own.getKey(),
                      part.data(),
                      own.getValue().stream().limit(20).toList(),
                      first.stream().limit(20).toList()));
        }
      }
    }
  }

  public Mixture withAllRows() {
    return new Mixture(parts, blend, blend.turnsUntil(true, 1), true, label);
  }

  /** A turn is a row in each lane, so an epoch that has all rows must end with a whole turn. */
  @Override
  public long rows(EpochOrder.Settings settings) {
    return settings.restarts() ? blend.turnsUntil(true, settings.lanes()) * settings.lanes() : rows;
  }

  @Override
  public long textScale() {
    return parts.stream().mapToLong(part -> part.data().textScale()).max().orElseThrow();
  }

  /** The sources share the window equally, and the span by their weights. */
  private EpochOrder.Settings settingsOf(int source, EpochOrder.Settings given) {
    long span =
        StepSchedule.ceilDiv(
            Math.multiplyExact(blend.weight(source), given.span()), blend.totalWeight());
    return new EpochOrder.Settings(
        given.shuffled(),
        given.seed() + source,
        given.lanes(),
        Math.max(1, given.windowBytes() / parts.size()),
        given.span() == 1 || parts.get(source).data().isShuffled() ? 1 : (int) Math.max(2, span),
        given.restarts());
  }

  /** A snapshot's manifest does not know the types that hold no numbers, so it asks a block. */
  private static Map<String, String> forms(OpenedDataset data) {
    Map<String, String> forms = new TreeMap<>();
    if (data.rows() > 0) {
      try (OpenedDataset.Mapped first = data.map(0)) {
        RowCodec codec = first.block().schema().codec();
        for (ColumnType column : codec.columns()) {
          forms.put(
              column.name(),
              column.isTensor() ? column.spec().toString() : codec.layout(forms.size()).type());
        }
      }
    }
    return forms;
  }

  @Override
  public String kind() {
    return "a recipe";
  }

  @Override
  public String identity() {
    StringJoiner text = new StringJoiner(";").add(Long.toString(rows));
    for (int i = 0; i < parts.size(); i++) {
      RowWeights weights = parts.get(i).weights();
      text.add(
          String.join(
              ",",
              parts.get(i).data().identity(),
              Long.toString(blend.weight(i)),
              weights == null ? "" : weights.name()));
    }
    return StoredTable.digest(text.toString());
  }

  @Override
  public List<ColumnType> columns() {
    return parts.get(0).data().columns();
  }

  @Override
  public void requireRoom(EpochOrder.Settings settings, int lanes) {
    List<BlockCache.Need> needs = new ArrayList<>();
    for (Part part : parts) {
      needs.add(part.data().cacheNeed(part.weights(), settingsOf(needs.size(), settings), lanes));
    }
    BlockCache.requireAll(needs);
  }

  @Override
  public Opener reference() {
    List<Sent> sent = parts.stream().map(p -> new Sent(p.data().reference(), p.weights())).toList();
    return new Reference(sent, blend, rows, untilAll, label);
  }

  private record Sent(OpenedDataset.Reference data, @Nullable RowWeights weights)
      implements Serializable {}

  private record Reference(
      List<Sent> parts,
      SourceInterleaver blend,
      long rows,
      boolean untilAll,
      @Nullable String label)
      implements Opener {
    @Override
    public Mixture open() {
      List<Part> opened = parts.stream().map(p -> new Part(p.data().open(), p.weights())).toList();
      return new Mixture(opened, blend, rows, untilAll, label);
    }
  }

  @Override
  public Reader reader(EpochOrder.Settings settings, int epoch) {
    return new Pass(this, settings, epoch);
  }

  @Override
  public String toString() {
    return "the recipe of " + parts.stream().map(Part::data).toList();
  }

  private static final class Pass implements Reader {
    private final Mixture data;
    private final EpochOrder.Settings settings;
    private final long first;
    private final int[] firstLaps;
    private final BlockFetcher fetcher = new BlockFetcher();

    /** For each source, its latest passes. */
    private final Map<Integer, TreeMap<Integer, WindowReader>> laps = new HashMap<>();

    private LongStream.Builder numbers = LongStream.builder();

    Pass(Mixture data, EpochOrder.Settings settings, int epoch) {
      this.data = data;
      this.settings = settings;
      this.first = settings.restarts() ? 0 : Math.multiplyExact(data.rows, epoch);
      this.firstLaps = new int[data.parts.size()];
      if (settings.restarts()) {
        long[] turns = data.blend.counts(data.rows(settings) / settings.lanes());
        for (int i = 0; i < turns.length; i++) {
          long each =
              StepSchedule.ceilDiv(turns[i] * settings.lanes(), data.parts.get(i).data().rows());
          firstLaps[i] = Math.toIntExact(epoch * each);
        }
      }
    }

    @Override
    public void select(
        StepSchedule.Run run, boolean ahead, RowSelection into, Consumer<Runnable> releases) {
      int lanes = settings.lanes();
      long start = first + (run.from() - run.laneStart()) * lanes + run.lane();
      for (SourceInterleaver.Stretch each :
          data.blend.stretches(start, run.to() - run.from(), lanes)) {
        lap(each.source(), firstLaps[each.source()] + each.lap())
            .select(each.run(), ahead, into, releases);
        for (long i = 0; i < each.run().to() - each.run().from(); i++) {
          numbers.add((each.first() + i * lanes) * data.parts.size() + each.source());
        }
      }
    }

    private WindowReader lap(int source, int lap) {
      TreeMap<Integer, WindowReader> own = laps.computeIfAbsent(source, none -> new TreeMap<>());
      Map<Integer, WindowReader> over = own.headMap(lap - 1);
      over.values().forEach(WindowReader::leave);
      over.clear();
      Part part = data.parts.get(source);
      return own.computeIfAbsent(
          lap,
          none ->
              new WindowReader(
                  part.data(), part.weights(), data.settingsOf(source, settings), lap, fetcher));
    }

    @Override
    public Drawn drawn() {
      Drawn drawn = new Drawn(numbers.build().toArray(), data.parts.size(), data.label);
      numbers = LongStream.builder();
      return drawn;
    }

    @Override
    public void close() {
      fetcher.close();
    }
  }
}
