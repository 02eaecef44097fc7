package io.sparktensor.internal.preprocess;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.TensorView;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Turns strings into ragged token ids. A null stays null.
 *
 * @param tokenizer a tokenizer.json with no truncation or padding, as {@link TextEncoder} packs it
 * @param specialTokens whether the tokenizer adds its own tokens around a text
 * @param maxLength the most ids in a row, with those tokens; 0 for no limit
 * @param truncateLeft whether a longer text loses its start, and not its end
 */
public record Tokenize(
    String input,
    String output,
    String tokenizer,
    boolean specialTokens,
    int maxLength,
    boolean truncateLeft)
    implements PreprocessingStep.OneInput {
  static final TensorSpec IDS = TensorSpec.ragged(DType.INT32, TensorSpec.ANY);

  /** A cut in a text changes the ids of fewer words before it than this. */
  private static final int MARGIN_WORDS = 64;

  /** About twice what a token has in English. */
  private static final long CHARACTERS_PER_ID = 8;

  public Tokenize {
    if (maxLength < 0) {
      throw new TensorException("The maximum length is %d. Give one above 0.".formatted(maxLength));
    }
  }

  /** Where a text's own tokens start and end, between those that the tokenizer adds. */
  record OwnTokens(int start, int end) {
    static OwnTokens of(TextEncoder.Encoding encoding) {
      long[] added = encoding.added();
      int start = 0;
      int end = added.length;
      while (start < end && added[start] != 0) {
        start++;
      }
      while (start < end && added[end - 1] != 0) {
        end--;
      }
      return new OwnTokens(start, end);
    }

    /** Returns the ids between {@code from} and {@code to}, with the added ones around them. */
    TensorView part(long[] ids, int from, int to) {
      int[] kept = new int[ids.length - (end - start) + (to - from)];
      int count = 0;
      for (int at = 0; at < start; at++) {
        kept[count++] = (int) ids[at];
      }
      for (int at = from; at < to; at++) {
        kept[count++] = (int) ids[at];
      }
      for (int at = end; at < ids.length; at++) {
        kept[count++] = (int) ids[at];
      }
      return JavaArrays.of(kept);
    }
  }

  /** Loads the tokenizer now, so that a missing library shows before the first row. */
  public void load() {
    TextEncoder.of(tokenizer);
  }

  @Override
  public ColumnType result(ColumnType column) {
    return ColumnType.tensor(output, IDS);
  }

  @Override
  public BatchColumns apply(BatchColumns batch) {
    Column column = batch.column(input);
    TextEncoder encoder = TextEncoder.of(tokenizer);
    List<@Nullable TensorView> rows = new ArrayList<>();
    for (int row = 0; row < column.rows(); row++) {
      String text = text(column, row);
      rows.add(text == null ? null : ids(encoder, text));
    }
    return batch.with(Column.ofTensors(output, IDS, rows));
  }

  private TensorView ids(TextEncoder encoder, String text) {
    TensorView known = maxLength == 0 || truncateLeft ? null : fromStart(encoder, text);
    if (known != null) {
      return known;
    }
    try (TextEncoder.Encoding encoding = encoder.encode(text, specialTokens)) {
      return truncated(encoding);
    }
  }

  /**
   * Returns a long text's ids from its start alone, or null if they may depend on more. The library
   * takes native memory for each character, many times the text's own size.
   */
  private @Nullable TensorView fromStart(TextEncoder encoder, String text) {
    long first = CHARACTERS_PER_ID * ((long) maxLength + MARGIN_WORDS);
    for (long most = first; most < text.length() / 2; most *= 4) {
      int cut = Math.max(text.lastIndexOf(' ', (int) most), text.lastIndexOf('\n', (int) most));
      try (TextEncoder.Encoding start =
          encoder.encode(text.substring(0, Math.max(0, cut)), specialTokens)) {
        OwnTokens own = OwnTokens.of(start);
        long[] words = start.words();
        if (own.end() - own.start() > maxLength
            && words[own.end() - 1] - words[own.start() + maxLength] >= MARGIN_WORDS) {
          return truncated(start);
        }
      }
    }
    return null;
  }

  private TensorView truncated(TextEncoder.Encoding encoding) {
    long[] ids = encoding.ids();
    if (maxLength == 0 || ids.length <= maxLength) {
      return new OwnTokens(0, ids.length).part(ids, 0, ids.length);
    }
    OwnTokens own = OwnTokens.of(encoding);
    int room = room(ids.length - (own.end() - own.start()));
    int from = truncateLeft ? own.end() - room : own.start();
    return own.part(ids, from, from + room);
  }

  /** Returns how many of a text's own tokens fit in a row, beside the {@code added} ones. */
  int room(int added) {
    if (maxLength <= added) {
      throw new TensorException(
          "A row may have %d ids, and the tokenizer adds %d of its own. Allow more."
              .formatted(maxLength, added));
    }
    return maxLength - added;
  }

  /** Returns a row's string or null, and refuses any other value. */
  static @Nullable String string(Column column, int row) {
    Object value = column.listed(row);
    if (value != null && !(value instanceof String)) {
      throw noText(
          column.name(),
          value instanceof TensorView ? value : "a " + value.getClass().getSimpleName());
    }
    return (String) value;
  }

  @Nullable String text(Column column, int row) {
    String text = string(column, row);
    if (text == null) {
      return null;
    }
    // JSON can spell half of a character, and the binding would then misread all of the text.
    for (int at = 0; at < text.length(); at++) {
      if (Character.isSurrogate(text.charAt(at))) {
        if (Character.isBmpCodePoint(text.codePointAt(at))) {
          throw new TensorException(
              "Column \"%s\" has a text with half of a surrogate pair. Give valid Unicode."
                  .formatted(input));
        }
        at++;
      }
    }
    return text;
  }

  /** Returns the refusal of an input that holds something other than strings. */
  public static TensorException noText(String input, Object held) {
    return new TensorException(
        "Column \"%s\" holds %s, and a tokenizer takes text. Give strings.".formatted(input, held));
  }

  @Override
  public String toString() {
    return "Tokenize[input=%s, output=%s]".formatted(input, output);
  }
}
