package io.sparktensor.internal.snapshot;

import io.sparktensor.TensorException;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.Selection;
import io.sparktensor.internal.dataset.RowCodec;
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
public record Mixture(List<Part> parts, Blend blend, long rows, @Nullable String label)
    implements Shareable {
  private static final int MOST_SOURCES = 1024;

  public record Part(Opened data, @Nullable RowWeights weights) {}

  /** Its epoch ends with the first source that does. With no weights, they count by their rows. */
  public static Mixture of(List<Part> given, double[] weights) {
    if (given.isEmpty() || given.size() > MOST_SOURCES) {
      throw new TensorException(
          "There are %d sources. Give from 1 to %d.".formatted(given.size(), MOST_SOURCES));
    }
    Opened first = given.get(0).data();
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
    Blend blend = new Blend(weights, rows);
    return new Mixture(parts, blend, blend.turnsUntil(false), null);
  }

  /** A snapshot's manifest does not know the types that hold no numbers, so it asks a block. */
  private static Map<String, String> forms(Opened data) {
    Map<String, String> forms = new TreeMap<>();
    if (data.rows() > 0) {
      try (Opened.Mapped first = data.map(0)) {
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
  public void requireRoom(long windowBytes, int lanes) {
    parts.forEach(part -> part.data().requireRoom(windowBytes, lanes));
  }

  @Override
  public Opener reference() {
    List<Sent> sent = parts.stream().map(p -> new Sent(p.data().reference(), p.weights())).toList();
    return new Reference(sent, blend, rows, label);
  }

  private record Sent(Opened.Reference data, @Nullable RowWeights weights)
      implements Serializable {}

  private record Reference(List<Sent> parts, Blend blend, long rows, @Nullable String label)
      implements Opener {
    @Override
    public Mixture open() {
      List<Part> opened = parts.stream().map(p -> new Part(p.data().open(), p.weights())).toList();
      return new Mixture(opened, blend, rows, label);
    }
  }

  @Override
  public Reader reader(EpochOrder.Settings settings, int epoch) {
    return new Pass(this, settings, Math.multiplyExact(rows, epoch));
  }

  @Override
  public String toString() {
    return "the recipe of " + parts.stream().map(Part::data).toList();
  }

  private static final class Pass implements Reader {
    private final Mixture data;
    private final EpochOrder.Settings settings;
    private final long first;
    private final Fetcher fetcher = new Fetcher();

    /** For each source, its latest passes. */
    private final Map<Integer, TreeMap<Integer, Windows>> laps = new HashMap<>();

    private LongStream.Builder numbers = LongStream.builder();

    Pass(Mixture data, EpochOrder.Settings settings, long first) {
      this.data = data;
      this.settings = settings;
      this.first = first;
    }

    @Override
    public void select(
        Schedule.Run run, boolean ahead, Selection into, Consumer<Runnable> releases) {
      int lanes = settings.lanes();
      long start = first + (run.from() - run.laneStart()) * lanes + run.lane();
      for (Blend.Stretch each : data.blend.stretches(start, run.to() - run.from(), lanes)) {
        lap(each.source(), each.lap()).select(each.run(), ahead, into, releases);
        for (long i = 0; i < each.run().to() - each.run().from(); i++) {
          numbers.add((each.first() + i * lanes) * data.parts.size() + each.source());
        }
      }
    }

    private Windows lap(int source, int lap) {
      TreeMap<Integer, Windows> own = laps.computeIfAbsent(source, none -> new TreeMap<>());
      Map<Integer, Windows> over = own.headMap(lap - 1);
      over.values().forEach(Windows::leave);
      over.clear();
      return own.computeIfAbsent(lap, none -> windows(source, lap));
    }

    private Windows windows(int source, int lap) {
      Part part = data.parts.get(source);
      EpochOrder.Settings own =
          new EpochOrder.Settings(
              settings.shuffled(),
              settings.seed() + source,
              settings.lanes(),
              Math.max(1, settings.windowBytes() / data.parts.size()));
      RowWeights weights = part.weights();
      Draws draws =
          weights == null ? null : new Draws(weights, part.data().rows(), own.seed(), lap);
      List<StoredTable.Extent> blocks = part.data().blocks();
      EpochOrder order = new EpochOrder(draws == null ? blocks : draws.extents(blocks), own, lap);
      return new Windows(part.data(), order, draws, fetcher);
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
