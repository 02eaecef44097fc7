package io.sparktensor.spark.internal.udf;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.column.RowShapes;
import io.sparktensor.internal.tensor.Cast;
import io.sparktensor.internal.tensor.JavaArrays;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.udt.internal.TensorFields;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Packs the documents of one batch into rows of one length.
 *
 * @param columns the aligned columns, of which input_ids, or else the first that is not the labels,
 *     has the tokens
 * @param separator what follows each document; null for nothing
 * @param joined whether documents lie end to end, and run on from one row into the next
 * @param tooLong split, truncate, drop or error
 */
public record SequencePacker(
    List<String> columns, int length, @Nullable Long separator, boolean joined, String tooLong)
    implements BatchFunction {
  private static final String LABELS = "labels";
  private static final String POSITIONS = "position_ids";
  private static final String SEGMENTS = "segment_lengths";

  /** Best fit needs many documents to choose from. */
  private static final int BATCH_ROWS = 1 << 18;

  private static final long BATCH_BYTES = 16 << 20;
  private static final int LONGEST = 1 << 24;

  /** The label on which torch's cross entropy puts no loss. */
  private static final int IGNORED = -100;

  /** Some elements of the batch, and perhaps the separator after them. */
  private record Piece(int start, int elements, boolean separated) {
    int size() {
      return elements + (separated ? 1 : 0);
    }
  }

  /** Checks the options as a user gave them. */
  public static SequencePacker of(
      StructType input,
      List<String> names,
      int length,
      @Nullable Long separator,
      @Nullable Long endToken,
      @Nullable String tooLong) {
    if (names.isEmpty()) {
      throw new TensorException("No columns are given. Name the column of token ids.");
    }
    if (length < 1 || length > LONGEST) {
      throw new TensorException(
          "The length is %d. Give one from 1 to %d.".formatted(length, LONGEST));
    }
    String choice = tooLong != null ? tooLong : names.size() == 1 ? "split" : "error";
    if (separator != null && (endToken != null || !choice.equals("split"))) {
      throw new TensorException(
          "A separator splits documents at the end of every row. Give only endToken to keep them whole, or set tooLong to SPLIT with no endToken.");
    }
    List<String> columns = names.stream().map(name -> Schemas.field(input, name).name()).toList();
    Set<String> taken = new HashSet<>(List.of(POSITIONS, SEGMENTS));
    for (String name : columns) {
      if (!taken.add(name.toLowerCase(Locale.ROOT))) {
        throw new TensorException(
            "Two columns are named \"%s\". Rename or drop one of them.".formatted(name));
      }
      if (columns.size() > 1 && name.equalsIgnoreCase("attention_mask")) {
        throw new TensorException(
            "With a packed attention_mask, tokens would attend across documents. Leave it out.");
      }
    }
    return new SequencePacker(
        columns, length, separator != null ? separator : endToken, separator != null, choice);
  }

  public Dataset<Row> plan(Dataset<Row> frame) {
    TensorSpec rows = TensorSpec.of(TensorKind.FIXED).withShape(length);
    StructType schema = new StructType();
    for (String name : columns) {
      StructField field = Schemas.field(frame.schema(), name);
      ColumnType type = Schemas.column(field);
      if (!type.isTensor() && type.form() != ColumnType.Form.LIST) {
        throw new TensorException(
            "Column \"%s\" is %s. Give a column of token ids, as tensors or arrays."
                .formatted(name, field.dataType().simpleString()));
      }
      schema =
          schema.add(
              TensorFields.field(name, type.spec().dtype().map(rows::withDType).orElse(rows)));
    }
    schema =
        schema
            .add(TensorFields.field(POSITIONS, rows.withDType(DType.INT32)))
            .add(TensorFields.field(SEGMENTS, TensorSpec.ragged(DType.INT32, TensorSpec.ANY)));
    return mapping(frame, columns).apply(this, schema, false);
  }

  /** Runs a job that counts the long documents, unless they are an error or come in a stream. */
  public Optional<String> warning(Dataset<Row> frame) {
    if (tooLong.equals("error") || frame.isStreaming()) {
      return Optional.empty();
    }
    LongDocuments found = mapping(frame, List.of(tokens())).tally(List.of(counter())).get(0);
    return found.any()
        ? Optional.of("%s. Packing will %s them.".formatted(found.summary(), tooLong))
        : Optional.empty();
  }

  /** Tells whether the input has labels for its tokens, and the packed rows will have none. */
  public boolean leavesLabelsOut(StructType input) {
    return columns.stream().noneMatch(LABELS::equalsIgnoreCase)
        && Arrays.stream(input.fields())
            .filter(field -> field.name().equalsIgnoreCase(LABELS))
            .map(Schemas::column)
            .anyMatch(type -> type.isTensor() || type.form() == ColumnType.Form.LIST);
  }

  private static BatchMapping mapping(Dataset<Row> frame, List<String> names) {
    return new BatchMapping(
        frame.select(names.stream().map(Schemas::ref).toArray(org.apache.spark.sql.Column[]::new)),
        BATCH_ROWS,
        BATCH_BYTES,
        null);
  }

  private LongDocuments counter() {
    return new LongDocuments(tokens(), length, separator != null);
  }

  private boolean isLabels(String column) {
    return columns.size() > 1 && column.equalsIgnoreCase(LABELS);
  }

  private String tokens() {
    return columns.stream()
        .filter("input_ids"::equalsIgnoreCase)
        .findFirst()
        .orElseGet(() -> columns.get(isLabels(columns.get(0)) ? 1 : 0));
  }

  @Override
  public String name() {
    return "packing";
  }

  @Override
  public List<Batch> apply(Batch input) {
    List<RaggedChunk> documents = columns.stream().map(name -> documents(input, name)).toList();
    RowShapes shapes = documents.get(0).shapes();
    for (int i = 1; i < columns.size(); i++) {
      checkAligned(shapes, columns.get(i), documents.get(i).shapes());
    }
    if (tooLong.equals("error")) {
      LongDocuments found = counter();
      found.add(shapes);
      if (found.any()) {
        throw new TensorException(
            "In one part of the input, %s. Raise the length, or set too_long (tooLong in Java) to drop, truncate or split, which counts them all."
                .formatted(found.summary()));
      }
    }
    List<List<Piece>> rows = joined ? endToEnd(shapes) : bestFit(shapes);
    return rows.isEmpty() ? List.of() : List.of(written(documents, rows));
  }

  private void checkAligned(RowShapes first, String column, RowShapes shapes) {
    for (int row = 0; row < first.rows(); row++) {
      if (shapes.offset(row + 1) != first.offset(row + 1)) {
        throw new TensorException(
            "A row has %d values in \"%s\" and %d in \"%s\". Give each column one for each token."
                .formatted(first.shape(row)[0], columns.get(0), shapes.shape(row)[0], column));
      }
    }
  }

  private static RaggedChunk documents(Batch input, String column) {
    RaggedChunk documents = Internals.columns(input).column(column).concatenate(null);
    RowShapes shapes = documents.shapes();
    for (int row = 0; row < shapes.rows(); row++) {
      if (shapes.rank(row) != 1) {
        throw new TensorException(
            "Column \"%s\" has %s. Give each row one axis, and filter nulls out."
                .formatted(
                    column,
                    shapes.isNull(row)
                        ? "a null"
                        : "a row of the shape " + Arrays.toString(shapes.shape(row))));
      }
    }
    return documents;
  }

  /** Puts the longest first, each where it leaves the least space. Only what fits no row is cut. */
  private List<List<Piece>> bestFit(RowShapes shapes) {
    List<Piece> pieces = new ArrayList<>();
    for (int row = 0; row < shapes.rows(); row++) {
      int size = LongDocuments.size(shapes, row, separator != null);
      int kept =
          size <= length || tooLong.equals("split") ? size : tooLong.equals("drop") ? 0 : length;
      for (int at = 0; at < kept; at += length) {
        boolean separated = separator != null && size - at <= length;
        int elements = Math.min(length, size - at) - (separated ? 1 : 0);
        pieces.add(new Piece(shapes.offset(row) + at, elements, separated));
      }
    }
    pieces.sort(Comparator.comparingInt(Piece::size).reversed());
    List<List<Piece>> rows = new ArrayList<>();
    TreeMap<Integer, Deque<List<Piece>>> bySpace = new TreeMap<>();
    for (Piece piece : pieces) {
      Map.Entry<Integer, Deque<List<Piece>>> tightest = bySpace.ceilingEntry(piece.size());
      List<Piece> row = tightest == null ? new ArrayList<>() : tightest.getValue().remove();
      if (tightest == null) {
        rows.add(row);
      } else if (tightest.getValue().isEmpty()) {
        bySpace.remove(tightest.getKey());
      }
      row.add(piece);
      int space = (tightest == null ? length : tightest.getKey()) - piece.size();
      bySpace.computeIfAbsent(space, none -> new ArrayDeque<>()).add(row);
    }
    return rows;
  }

  private List<List<Piece>> endToEnd(RowShapes shapes) {
    List<List<Piece>> rows = new ArrayList<>();
    int space = 0;
    for (int row = 0; row < shapes.rows(); row++) {
      int at = shapes.offset(row);
      int end = shapes.offset(row + 1);
      for (boolean done = at == end; !done; ) {
        if (space == 0) {
          rows.add(new ArrayList<>());
          space = length;
        }
        done = end - at < space;
        Piece piece = new Piece(at, Math.min(space, end - at), done);
        rows.get(rows.size() - 1).add(piece);
        at += piece.elements();
        space -= piece.size();
      }
    }
    return rows;
  }

  private Batch written(List<RaggedChunk> documents, List<List<Piece>> rows) {
    List<Column> packed = new ArrayList<>();
    for (int i = 0; i < columns.size(); i++) {
      String name = columns.get(i);
      packed.add(
          Column.ofStacked(name, filled(name, documents.get(i).values(), rows), null, false));
    }
    int[] positions = new int[rows.size() * length];
    List<TensorView> segments = new ArrayList<>();
    for (List<Piece> row : rows) {
      int at = segments.size() * length;
      for (Piece piece : row) {
        for (int position = 0; position < piece.size(); position++) {
          positions[at++] = position;
        }
      }
      segments.add(JavaArrays.of(row.stream().mapToInt(Piece::size).toArray()));
    }
    int[] shape = {rows.size(), length};
    packed.add(Column.ofStacked(POSITIONS, JavaArrays.fromFlat(positions, shape), null, false));
    packed.add(Column.ofTensors(SEGMENTS, TensorSpec.ragged(DType.INT32), segments));
    return Internals.batch(BatchColumns.onHeap(packed));
  }

  /**
   * Labels ignore each segment's first token, the padding, and a separator after an ignored token.
   * In a column that has neither them nor the tokens, a separator repeats the value before it.
   */
  private TensorView filled(String column, TensorView values, List<List<Piece>> rows) {
    int width = values.dtype().bytes();
    TensorView ignored = isLabels(column) ? Cast.scalar(IGNORED, values.dtype()) : null;
    TensorView mark =
        separator != null && (ignored != null || column.equals(tokens()))
            ? Cast.scalar(separator, values.dtype())
            : null;
    TensorView result = TensorView.allocate(values.dtype(), rows.size(), length);
    for (int row = 0; row < rows.size(); row++) {
      int at = row * length;
      for (Piece piece : rows.get(row)) {
        values
            .region(piece.start(), new int[] {piece.elements()})
            .copyTo(result.buffer(), at * width);
        if (piece.separated()) {
          int end = (at + piece.elements()) * width;
          TensorView last = values.region(piece.start() + piece.elements() - 1, new int[] {1});
          boolean isIgnored = ignored != null && last.bytes().equals(ignored.bytes());
          (mark == null || isIgnored ? last : mark).copyTo(result.buffer(), end);
        }
        if (ignored != null) {
          ignored.copyTo(result.buffer(), at * width);
        }
        at += piece.size();
      }
      if (ignored != null && at < (row + 1) * length) {
        ignored.repeatInto(result.buffer(), at * width, (row + 1) * length - at);
      }
    }
    return result;
  }
}
