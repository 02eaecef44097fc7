package io.sparktensor.internal.load;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.Source;
import io.sparktensor.internal.tensor.View;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongUnaryOperator;
import java.util.function.Supplier;
import java.util.zip.CRC32C;

/**
 * One worker's rows on its local disk. They are added in whatever order they arrive, put in a
 * canonical order, and then read in any order, straight from the page cache.
 */
public final class Spool implements AutoCloseable {
  private static final int SEGMENT_BYTES = 1 << 30;
  private static final int CHUNK_ROWS = 256;

  /** About where a record's fields and its first cell's header end. */
  private static final int HEADERS = 63;

  private final RecordLayout layout;
  private final LoadOptions options;
  private final int budgetColumn;
  private final SpoolFile data;
  private final SpoolIndex index;
  private final CRC32C checksum = new CRC32C();
  private long bytes;
  private long first;
  private long rows;

  /** It creates two files, and deletes them when it is closed. */
  public Spool(Supplier<Path> newFile, RecordLayout layout, LoadOptions options) {
    this(newFile, layout, options, SEGMENT_BYTES);
  }

  Spool(Supplier<Path> newFile, RecordLayout layout, LoadOptions options, int segmentBytes) {
    this.layout = layout;
    this.options = options;
    this.budgetColumn = options.budget == null ? -1 : layout.indexOf(options.budget.column());
    this.data = new SpoolFile(newFile.get(), segmentBytes);
    try {
      this.index = new SpoolIndex(newFile.get(), segmentBytes);
    } catch (RuntimeException e) {
      data.close();
      throw e;
    }
  }

  /** Adds the one record that fills {@code framed}. */
  public void add(ByteBuffer framed) {
    int length = Framer.length(framed, 0);
    checksum.reset();
    checksum.update(framed.slice(Framer.FRAME, length));
    int elements = budgetColumn < 0 ? 0 : layout.elements(budgetColumn, framed, Framer.FRAME);
    index.add(Framer.id(framed, 0), data.append(framed), length, elements, checksum.getValue());
    bytes += length;
  }

  public void addAll(Framer records) {
    ByteBuffer framed = View.wrap(new byte[0]);
    for (int size = records.peek(); size >= 0; size = records.peek()) {
      framed = size > framed.capacity() ? View.wrap(new byte[size]) : framed;
      records.take(framed.clear().limit(size), 0);
      add(framed);
    }
  }

  /** Ends the adding, for rows that came in the input's order. Only a key reorders them. */
  public void seal() {
    if (options.key != null) {
      seal(Exchange.Stretch.all(index.size()));
    } else {
      map();
    }
  }

  /** Ends the adding, for rows that came by the exchange, and keeps this worker's stretch. */
  public void seal(Exchange.Stretch stretch) {
    map();
    if (rows != stretch.fetched()) {
      throw new TensorException(
          "A worker received %d rows where %d were sent, so the query gave other rows when Spark ran part of it again. Write the DataFrame out, and load that."
              .formatted(rows, stretch.fetched()));
    }
    index.sort(0, rows, new Exchange(options.seed, 1)::hash);
    if (options.key != null) {
      settleTies(options.key);
    }
    first = stretch.skip();
    rows = stretch.rows();
    if (options.key == null && options.shuffle == LoadOptions.Shuffle.NONE) {
      index.sort(first, first + rows, position -> position);
    }
  }

  void map() {
    data.map(FileChannel.MapMode.READ_ONLY);
    index.map();
    rows = index.size();
  }

  /** Equal ids are a key that is there twice or, about once in 2^64 pairs, two keys of one hash. */
  private void settleTies(String key) {
    int column = layout.indexOf(key);
    for (long row = 1; row < rows; row++) {
      if (index.id(row - 1) == index.id(row)) {
        Records pair = chunk(row - 1, 2, position -> position);
        if (Objects.deepEquals(pair.value(column, 0), pair.value(column, 1))) {
          throw new TensorException(
              "The key column \"%s\" holds a value twice. Name a column that is unique, or none."
                  .formatted(key));
        }
        if (pair.framed(0).compareTo(pair.framed(1)) > 0) {
          index.swap(row - 1, row);
        }
      }
    }
  }

  RecordLayout layout() {
    return layout;
  }

  long rows() {
    return rows;
  }

  /** Counts the writing, which began at a {@link System#nanoTime}. */
  public void report(Meter meter, long since) {
    meter.worked(Meter.Step.SPOOL, index.size(), bytes, since);
  }

  int elements(long row) {
    return index.elements(first + row);
  }

  /** Returns a hash of the rows' ids and contents, in their order. */
  long fingerprint() {
    long hash = rows;
    for (long row = first; row < first + rows; row++) {
      hash = Mix.of(hash + index.id(row), index.checksum(row));
    }
    return hash;
  }

  /** Returns every row; {@code order} gives the row for each position. They last until close. */
  Source<Records> read(LongUnaryOperator order) {
    AtomicLong next = new AtomicLong();
    return () -> {
      long from = next.getAndAdd(CHUNK_ROWS);
      return from >= rows ? null : chunk(from, (int) Math.min(CHUNK_ROWS, rows - from), order);
    };
  }

  private Records chunk(long from, int count, LongUnaryOperator order) {
    long[] entries = new long[count];
    Arrays.setAll(entries, i -> first + order.applyAsLong(from + i));
    // A loop of nothing but reads, so that their cache misses overlap.
    Entries chunk = new Entries(count);
    for (int i = 0; i < count; i++) {
      chunk.addresses[i] = index.address(entries[i]);
      chunk.lengths[i] = index.length(entries[i]);
      chunk.elements[i] = index.elements(entries[i]);
    }
    return chunk;
  }

  @Override
  public void close() {
    Failures.closeAll(List.of(data, index));
  }

  /** Batching reads only the index, so that a record's own pages are first touched in parallel. */
  private final class Entries extends Records {
    private final long[] addresses;
    private final int[] lengths;
    private final int[] elements;

    Entries(int rows) {
      super(layout);
      addresses = new long[rows];
      lengths = new int[rows];
      elements = new int[rows];
    }

    @Override
    public int rows() {
      return addresses.length;
    }

    @Override
    public long bytes(int row) {
      return lengths[row];
    }

    @Override
    int elements(int column, int row) {
      return elements[row];
    }

    @Override
    ByteBuffer buffer(int row) {
      return data.segment((int) (addresses[row] >>> Integer.SIZE));
    }

    @Override
    int frame(int row) {
      return (int) addresses[row];
    }

    @Override
    public int touch(int row) {
      ByteBuffer buffer = buffer(row);
      int start = frame(row) + Framer.FRAME;
      return buffer.get(start) + buffer.get(start + Math.min(lengths[row] - 1, HEADERS));
    }

    @Override
    Records detach(int row) {
      Entries one = new Entries(1);
      one.addresses[0] = addresses[row];
      one.lengths[0] = lengths[row];
      one.elements[0] = elements[row];
      return one;
    }

    @Override
    long detachedBytes(int row) {
      return 0;
    }
  }
}
