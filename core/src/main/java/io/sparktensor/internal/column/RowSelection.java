package io.sparktensor.internal.column;

import io.sparktensor.TensorException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.IntUnaryOperator;

/** The rows of one batch, as references into the chunks that hold them. */
public final class RowSelection implements AutoCloseable {
  private final long first;
  private final List<Chunk> held = new ArrayList<>();
  private final List<Runnable> atClose = new ArrayList<>(0);
  private Chunk[] chunks;
  private int[] rows;
  private int size;
  private long bytes;
  private int fillers;
  private int runs;

  /**
   * @param first the position of its first row in the stream, for messages
   */
  public RowSelection(long first, int expectedRows) {
    this.first = first;
    this.chunks = new Chunk[Math.max(1, Math.min(expectedRows, 4096))];
    this.rows = new int[chunks.length];
  }

  /** Returns every row of a chunk that needs no release. */
  public static RowSelection of(Chunk chunk) {
    RowSelection all = new RowSelection(0, chunk.rows());
    all.reserve(chunk.rows());
    all.size = chunk.rows();
    all.runs = Math.min(1, all.size);
    Arrays.fill(all.chunks, chunk);
    Arrays.setAll(all.rows, row -> row);
    return all;
  }

  /** Adds a row, and holds its chunk until {@link #close}. */
  public void add(Chunk chunk, int row, long rowBytes) {
    if ((held.isEmpty() || held.get(held.size() - 1) != chunk) && chunk.retain()) {
      held.add(chunk);
    }
    append(chunk, row);
    bytes += rowBytes;
  }

  /** Like {@link #add}, for one or more neighbouring rows. */
  void addAll(Chunk chunk, int from, int to, long allBytes) {
    add(chunk, from, allBytes);
    reserve(size + to - from - 1);
    Arrays.fill(chunks, size, size + to - from - 1, chunk);
    for (int row = from + 1; row < to; row++) {
      rows[size++] = row;
    }
  }

  /** Adds some rows of another selection, and holds their chunks itself. */
  public void addAll(RowSelection other, int from, int to) {
    int at = from;
    while (at < to) {
      int run = other.run(at, to - at);
      Chunk chunk = other.chunks[at];
      int row = other.rows[at];
      addAll(chunk, row, row + run, chunk.bytes(row, row + run));
      at += run;
    }
  }

  private void append(Chunk chunk, int row) {
    reserve(size + 1);
    runs += size > 0 && rows[size - 1] == row - 1 && chunks[size - 1] == chunk ? 0 : 1;
    chunks[size] = chunk;
    rows[size++] = row;
  }

  private void reserve(int count) {
    if (count > rows.length) {
      chunks = Arrays.copyOf(chunks, Math.max(count, 2 * size));
      rows = Arrays.copyOf(rows, chunks.length);
    }
  }

  /** Returns whether all rows are neighbours in one chunk. */
  public boolean isOneRun() {
    return runs == 1;
  }

  public int size() {
    return size;
  }

  /** Returns the number of rows before the filler. */
  public int realRows() {
    return size - fillers;
  }

  /** Returns some neighbouring rows, which hold their chunks themselves. */
  public RowSelection range(int from, int to) {
    return pick(first + from, to - from, index -> from + index);
  }

  /**
   * Returns {@code total} rows by repeating these. All after the first {@code real} count as
   * filler. A result over {@code maxBytes} is refused before it is built.
   */
  public RowSelection filled(int real, int total, long maxBytes) {
    long all = 0;
    for (int i = 0; i < size && total > size; i++) {
      all += chunks[i].bytes(rows[i]) * (total / size + (i < total % size ? 1 : 0));
    }
    if (all > maxBytes) {
      throw new TensorException(
          "A batch of %d rows takes %d bytes with its filler, over the limit of %d. Lower batchSize, or raise maxBatchBytes."
              .formatted(total, all, maxBytes));
    }
    RowSelection filled = pick(first, total, index -> index % size);
    filled.fillers = total - real;
    return filled;
  }

  private RowSelection pick(long position, int count, IntUnaryOperator source) {
    RowSelection picked = new RowSelection(position, count);
    for (int i = 0; i < count; i++) {
      int index = source.applyAsInt(i);
      picked.add(chunks[index], rows[index], chunks[index].bytes(rows[index]));
    }
    return picked;
  }

  public long bytes() {
    return bytes;
  }

  public long first() {
    return first;
  }

  public Chunk chunk(int index) {
    return chunks[index];
  }

  public int row(int index) {
    return rows[index];
  }

  /** Returns how many rows from {@code index}, up to a limit, are neighbours in their chunk. */
  public int run(int index, int limit) {
    int end = runs == 1 ? (int) Math.min(size, (long) index + limit) : index + 1;
    while (end < size
        && end - index < limit
        && chunks[end] == chunks[index]
        && rows[end] == rows[end - 1] + 1) {
      end++;
    }
    return end - index;
  }

  /** Returns some of the rows, valid as long as this selection is. */
  public RowSelection take(int[] indices) {
    RowSelection some = new RowSelection(0, indices.length);
    for (int index : indices) {
      if (index < 0 || index >= size) {
        throw new TensorException(
            "There is no row %d among %d. Count rows from 0.".formatted(index, size));
      }
      some.append(chunks[index], rows[index]);
      some.fillers += index < realRows() ? 0 : 1;
    }
    return some;
  }

  /** Runs {@code release} at {@link #close}, for chunks that the caller retains as a group. */
  public void onClose(Runnable release) {
    atClose.add(release);
  }

  @Override
  public void close() {
    atClose.forEach(Runnable::run);
    atClose.clear();
    held.forEach(Chunk::release);
    held.clear();
  }
}
