package io.sparktensor.internal.load;

import io.sparktensor.DType;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.Selection;
import io.sparktensor.internal.dataset.State;
import io.sparktensor.internal.tensor.Span;
import io.sparktensor.internal.tensor.View;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.Random;
import java.util.UUID;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Workers with no Spark. A row is an int64 {@code key} and a list {@code x} of {@code key % 23}
 * bytes.
 */
final class FakeCluster implements AutoCloseable {
  static final RecordLayout LAYOUT =
      new RecordLayout() {
        @Override
        public List<ColumnType> columns() {
          return List.of(
              new ColumnType("key", ColumnType.Form.NUMBER, TensorSpec.fixed(DType.INT64), null),
              ColumnType.tensor("x", TensorSpec.ragged(DType.UINT8)));
        }

        @Override
        public boolean locate(int column, ByteBuffer buffer, int start, Span span, View fill) {
          span.rank = column;
          span.dims[0] = lengthOf(buffer.getLong(start));
          span.point(
              column == 0 ? DType.INT64 : DType.UINT8,
              buffer,
              start + 8 * column,
              column == 0 ? 1 : span.dims[0]);
          return true;
        }

        @Override
        public Object value(int column, ByteBuffer buffer, int start, int length) {
          return buffer.getLong(start);
        }

        @Override
        public long fingerprint() {
          return 0;
        }
      };

  final Path folder;
  final List<Shard> shards = new ArrayList<>();
  private final List<Spool> spools = new ArrayList<>();

  /** One batch: its keys, without the filler's, and the state after it. */
  record Step(List<Long> keys, int rows, State state) {}

  /** Rows arrive in the order that {@code fetchOrder} picks, into files of many small segments. */
  FakeCluster(List<List<Long>> partitions, int workers, LoadOptions options, Random fetchOrder)
      throws IOException {
    folder = Files.createTempDirectory("spools");
    Exchange exchange = new Exchange(options.seed, workers);
    List<List<byte[]>> sent =
        IntStream.range(0, partitions.size())
            .mapToObj(
                i -> {
                  Framer framer = framer(partitions.get(i), i, options);
                  return Stream.generate(framer::next).takeWhile(Objects::nonNull).toList();
                })
            .toList();
    long[] counts = new long[exchange.buckets()];
    sent.forEach(rows -> rows.forEach(row -> counts[exchange.bucketOf(row)]++));
    try {
      for (int rank = 0; rank < workers; rank++) {
        Spool spool =
            new Spool(() -> folder.resolve(UUID.randomUUID().toString()), LAYOUT, options, 2000);
        spools.add(spool);
        if (options.exchange) {
          Exchange.Stretch stretch = exchange.stretch(rank, counts);
          List<byte[]> fetched =
              sent.stream()
                  .flatMap(List::stream)
                  .filter(
                      row ->
                          exchange.bucketOf(row) >= stretch.firstBucket()
                              && exchange.bucketOf(row) < stretch.endBucket())
                  .collect(Collectors.toCollection(ArrayList::new));
          Collections.shuffle(fetched, fetchOrder);
          fetched.forEach(row -> spool.add(View.wrap(row)));
          spool.seal(stretch);
        } else {
          IntStream.iterate(rank, i -> i < sent.size(), i -> i + workers)
              .forEach(i -> sent.get(i).forEach(row -> spool.add(View.wrap(row))));
          spool.seal();
        }
      }
      List<String> summaries =
          spools.stream().map(spool -> Shard.Summary.of(spool, options).toString()).toList();
      spools.forEach(
          spool -> shards.add(new Shard(spool, options, shards.size(), own -> summaries)));
    } catch (RuntimeException e) {
      close();
      throw e;
    }
  }

  static int lengthOf(long key) {
    return (int) (key % 23);
  }

  static Framer framer(List<Long> keys, int partition, LoadOptions options) {
    Iterator<Long> rows = keys.iterator();
    return new Framer(
        new RecordCursor() {
          private long key;

          @Override
          public int advance() {
            if (!rows.hasNext()) {
              return -1;
            }
            key = rows.next();
            return 8 + lengthOf(key);
          }

          @Override
          public void copyTo(ByteBuffer target, int at) {
            target.putLong(at, key).put(at + 8, new byte[lengthOf(key)]);
          }
        },
        LAYOUT,
        partition,
        options.key);
  }

  static List<Step> drain(Feed feed) {
    List<Step> steps = new ArrayList<>();
    try (feed) {
      for (Feed.Batched batch = feed.next(); batch != null; batch = feed.next()) {
        try (Selection rows = batch.rows()) {
          steps.add(
              new Step(
                  IntStream.range(0, rows.realRows())
                      .mapToObj(i -> (Long) rows.chunk(i).value(0, rows.row(i)))
                      .toList(),
                  rows.size(),
                  batch.state()));
        }
      }
    }
    return steps;
  }

  List<List<Step>> epoch(int epoch, Meter meter) {
    return shards.stream().map(shard -> drain(shard.epoch(epoch, meter))).toList();
  }

  List<List<Step>> epoch(int epoch) {
    return epoch(epoch, new Meter(null));
  }

  @Override
  public void close() throws IOException {
    spools.forEach(Spool::close);
    // Fails unless the spools have deleted their files.
    Files.delete(folder);
  }
}
