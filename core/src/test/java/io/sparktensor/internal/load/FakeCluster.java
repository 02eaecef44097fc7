package io.sparktensor.internal.load;

import io.sparktensor.DType;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.block.BlockBytes;
import io.sparktensor.internal.block.BlockColumn;
import io.sparktensor.internal.block.BlockPartitioner;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.ColumnLayout;
import io.sparktensor.internal.block.Exchange;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.block.RowCodec;
import io.sparktensor.internal.block.Spool;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.Random;
import java.util.UUID;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Workers with no Spark. A row is an int64 {@code key} and a list {@code x} of {@code key % 23}
 * bytes.
 */
@SuppressWarnings("ByteBufferBackingArray")
final class FakeCluster implements AutoCloseable {
  static final RowCodec CODEC =
      new RowCodec() {
        @Override
        public List<ColumnType> columns() {
          return List.of(
              new ColumnType("key", ColumnType.Form.NUMBER, TensorSpec.fixed(DType.INT64), null),
              ColumnType.tensor("x", TensorSpec.ragged(DType.UINT8)));
        }

        @Override
        public ColumnLayout layout(int column) {
          return ColumnLayout.numbers("key", DType.INT64);
        }

        @Override
        public Object value(int column, BlockColumn values, int row) {
          return values.data().getLong(values.start(row));
        }

        @Override
        public void locateList(
            int column, BlockColumn values, int row, RowPointer span, TensorView fill) {
          throw new AssertionError();
        }

        @Override
        public long fingerprint() {
          return 0;
        }
      };

  final Path folder;
  final List<SpoolShard> shards = new ArrayList<>();
  private final List<Spool> spools = new ArrayList<>();

  /** One batch: its keys, without the filler's, and the state after it. */
  record Step(List<Long> keys, int rows, ResumeState state) {}

  /** Rows arrive in the order that {@code fetchOrder} picks, into files of a few rows each. */
  FakeCluster(List<List<Long>> partitions, int workers, LoadOptions options, Random fetchOrder)
      throws IOException {
    this(partitions, workers, options, fetchOrder, 2000);
  }

  FakeCluster(
      List<List<Long>> partitions,
      int workers,
      LoadOptions options,
      Random fetchOrder,
      long blockBytes)
      throws IOException {
    folder = Files.createTempDirectory("spools");
    Exchange exchange = new Exchange(options.seed, workers);
    BlockSchema schema = new BlockSchema(CODEC, options.metadataColumns(true));
    List<BlockPartitioner.BucketBlock> sent = new ArrayList<>();
    long[] counts = new long[exchange.buckets()];
    for (int i = 0; i < partitions.size(); i++) {
      BlockPartitioner dealer =
          new BlockPartitioner(
              blocks(partitions.get(i), i, schema, options), exchange, schema, null, false);
      Stream.generate(dealer::next).takeWhile(Objects::nonNull).forEach(sent::add);
      Arrays.setAll(counts, bucket -> counts[bucket] + dealer.counts()[bucket]);
    }
    try {
      for (int rank = 0; rank < workers; rank++) {
        Spool spool =
            new Spool(() -> folder.resolve(UUID.randomUUID().toString()), schema, blockBytes);
        spools.add(spool);
        if (options.exchange) {
          Exchange.Stretch stretch = exchange.stretch(rank, counts);
          Collections.shuffle(sent, fetchOrder);
          sent.stream()
              .filter(
                  dealt ->
                      dealt.bucket() >= stretch.firstBucket()
                          && dealt.bucket() < stretch.endBucket())
              .forEach(
                  dealt -> spool.add(BlockBytes.decode(schema, BlockBytes.encode(dealt.block()))));
          options.sealExchanged(spool, stretch);
        } else {
          for (int i = rank; i < partitions.size(); i += workers) {
            Stream.generate(blocks(partitions.get(i), i, schema, options)::next)
                .takeWhile(Objects::nonNull)
                .forEach(spool::add);
          }
          options.sealInOrder(spool);
        }
      }
      List<String> summaries =
          spools.stream().map(spool -> SpoolShard.Summary.of(spool, options).toString()).toList();
      spools.forEach(
          spool ->
              shards.add(
                  new SpoolShard(
                      spool, options, shards.size(), own -> summaries, new StatsCounter(null))));
    } catch (RuntimeException e) {
      close();
      throw e;
    }
  }

  static int lengthOf(long key) {
    return (int) (key % 23);
  }

  /** Gives a first partition whose keys count up, and whose lists all have one length. */
  static RowsToBlocks blocksOfLength(int length, int rows, BlockSchema schema) {
    Iterator<Integer> keys = IntStream.range(0, rows).iterator();
    TensorView list = TensorView.allocate(DType.UINT8, length);
    RowReader reader =
        (block, count, bytes, records) -> {
          if (keys.hasNext()) {
            block.column(0).addBits(keys.next());
            block.column(1).addTensor(list);
            block.added(1);
          }
          return keys.hasNext();
        };
    return new RowsToBlocks(reader, schema, new LoadOptions(), 0, null);
  }

  /** Gives blocks of a few rows. A row's record is its key, and then its bytes. */
  static RowsToBlocks blocks(
      List<Long> keys, int partition, BlockSchema schema, LoadOptions options) {
    Iterator<Long> rows = keys.iterator();
    RowReader reader =
        (block, count, bytes, records) -> {
          if (!rows.hasNext()) {
            return false;
          }
          long key = rows.next();
          byte[] cell = Cells.encode(TensorView.allocate(DType.UINT8, lengthOf(key)));
          block.column(0).addBits(key);
          block.column(1).addBytes(cell, 0, cell.length);
          block.added(1);
          if (records != null) {
            byte[] record = TensorView.wrap(new byte[8 + lengthOf(key)]).putLong(key).array();
            records.add(record, record.length);
          }
          return true;
        };
    return new RowsToBlocks(reader, schema, options, partition, null).inBatches(7, 150);
  }

  static List<Step> drain(BatchSampler feed) {
    List<Step> steps = new ArrayList<>();
    try (feed) {
      for (BatchSampler.PlannedBatch batch = feed.next(); batch != null; batch = feed.next()) {
        try (RowSelection rows = batch.rows()) {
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

  List<List<Step>> epoch(int epoch, StatsCounter meter) {
    return shards.stream().map(shard -> drain(shard.epoch(epoch, meter))).toList();
  }

  List<List<Step>> epoch(int epoch) {
    return epoch(epoch, new StatsCounter(null));
  }

  @Override
  public void close() throws IOException {
    spools.forEach(Spool::close);
    // Fails unless the spools have deleted their files.
    Files.delete(folder);
  }
}
