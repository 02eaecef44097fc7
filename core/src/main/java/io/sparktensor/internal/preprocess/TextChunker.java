package io.sparktensor.internal.preprocess;

import io.sparktensor.TensorException;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.preprocess.Tokenize.OwnTokens;
import io.sparktensor.internal.tensor.TensorView;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Cuts texts into overlapping runs of tokens, of at most the step's length. Each is a row, with its
 * own text in place of the whole. A null gives one row of nulls.
 */
public record TextChunker(Tokenize step, int overlap) implements Serializable {
  /** The columns of a chunk's number, and of its start and end in code points. */
  public static final List<String> PLACES = List.of("chunk_index", "chunk_start", "chunk_end");

  private record Chunk(
      int row,
      @Nullable String text,
      @Nullable TensorView ids,
      @Nullable Integer index,
      @Nullable Integer start,
      @Nullable Integer end) {}

  public TextChunker {
    try (TextEncoder.Encoding empty =
        TextEncoder.of(step.tokenizer()).encode("", step.specialTokens())) {
      int room = step.room(empty.ids().length);
      if (overlap < 0 || overlap >= room) {
        throw new TensorException(
            "The overlap is %d, and a chunk has %d tokens of text. Give one from 0 to %d."
                .formatted(overlap, room, room - 1));
      }
    }
  }

  public BatchColumns apply(BatchColumns batch) {
    Column column = batch.column(step.input());
    TextEncoder encoder = TextEncoder.of(step.tokenizer());
    List<Chunk> chunks = new ArrayList<>();
    for (int row = 0; row < column.rows(); row++) {
      String text = step.text(column, row);
      if (text == null) {
        chunks.add(new Chunk(row, null, null, null, null, null));
      } else {
        try (TextEncoder.Encoding encoding = encoder.encode(text, step.specialTokens())) {
          cut(row, text, encoding, chunks);
        }
      }
    }
    List<@Nullable TensorView> ids = new ArrayList<>();
    chunks.forEach(chunk -> ids.add(chunk.ids()));
    return batch
        .take(chunks.stream().mapToInt(Chunk::row).toArray())
        .with(column(step.input(), chunks, Chunk::text))
        .with(Column.ofTensors(step.output(), Tokenize.IDS, ids))
        .with(column(PLACES.get(0), chunks, Chunk::index))
        .with(column(PLACES.get(1), chunks, Chunk::start))
        .with(column(PLACES.get(2), chunks, Chunk::end));
  }

  private void cut(int row, String text, TextEncoder.Encoding encoding, List<Chunk> chunks) {
    long[] ids = encoding.ids();
    OwnTokens own = OwnTokens.of(encoding);
    if (own.start() == own.end()) {
      chunks.add(new Chunk(row, "", own.part(ids, own.start(), own.end()), 0, 0, 0));
      return;
    }
    int[] offsets = encoding.offsets();
    int[] points = text.codePoints().toArray();
    int room = step.room(ids.length - (own.end() - own.start()));
    int limit = Math.max(own.end() - overlap, own.start() + 1);
    int index = 0;
    for (long next = own.start(); next < limit; next += room - overlap) {
      int from = (int) next;
      int to = from + Math.min(room, own.end() - from);
      int start = offsets[2 * from];
      int end = offsets[2 * to - 1];
      String part = new String(points, start, Math.max(0, end - start));
      chunks.add(new Chunk(row, part, own.part(ids, from, to), index++, start, end));
    }
  }

  private static Column column(
      String name, List<Chunk> chunks, Function<Chunk, @Nullable Object> value) {
    List<@Nullable Object> values = new ArrayList<>();
    chunks.forEach(chunk -> values.add(value.apply(chunk)));
    return Column.ofValues(name, values, null);
  }
}
