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
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Packs the documents of one batch into rows of one length.
 *
 * @param separator what follows each document when they lie end to end; null to keep them whole
 */
public record SequencePacker(String column, int length, @Nullable Long separator)
    implements BatchFunction {
  private static final String POSITIONS = "position_ids";
  private static final String SEGMENTS = "segment_lengths";

  /** Best fit needs many documents to choose from. */
  private static final int BATCH_ROWS = 1 << 18;

  private static final long BATCH_BYTES = 16 << 20;
  private static final int LONGEST = 1 << 24;

  /** Some elements of the batch, and perhaps the separator after them. */
  private record Piece(int start, int elements, boolean separated) {
    int size() {
      return elements + (separated ? 1 : 0);
    }
  }

  public static Dataset<Row> plan(
      Dataset<Row> frame, String name, int length, @Nullable Long separator) {
    StructField field = Schemas.field(frame.schema(), name);
    ColumnType type = Schemas.column(field);
    if (!type.isTensor() && type.form() != ColumnType.Form.LIST) {
      throw new TensorException(
          "Column \"%s\" is %s. Give a column of token ids, as tensors or arrays."
              .formatted(name, field.dataType().simpleString()));
    }
    if (length < 1 || length > LONGEST) {
      throw new TensorException(
          "The length is %d. Give one from 1 to %d.".formatted(length, LONGEST));
    }
    TensorSpec rows = TensorSpec.of(TensorKind.FIXED).withShape(length);
    StructType schema =
        new StructType()
            .add(
                TensorFields.field(
                    field.name(), type.spec().dtype().map(rows::withDType).orElse(rows)))
            .add(TensorFields.field(POSITIONS, rows.withDType(DType.INT32)))
            .add(TensorFields.field(SEGMENTS, TensorSpec.ragged(DType.INT32, TensorSpec.ANY)));
    return new BatchMapping(frame.select(Schemas.ref(field.name())), BATCH_ROWS, BATCH_BYTES, null)
        .apply(new SequencePacker(field.name(), length, separator), schema, false);
  }

  @Override
  public String name() {
    return "packing";
  }

  @Override
  public List<Batch> apply(Batch input) {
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
    List<List<Piece>> rows = separator == null ? bestFit(shapes) : endToEnd(shapes);
    return rows.isEmpty() ? List.of() : List.of(written(documents.values(), rows));
  }

  /** Puts the longest first, each where it leaves the least space. Only what fits no row is cut. */
  private List<List<Piece>> bestFit(RowShapes shapes) {
    List<Piece> pieces = new ArrayList<>();
    for (int row = 0; row < shapes.rows(); row++) {
      for (int at = shapes.offset(row), end = shapes.offset(row + 1); at < end; at += length) {
        pieces.add(new Piece(at, Math.min(length, end - at), false));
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

  private Batch written(TensorView values, List<List<Piece>> rows) {
    int width = values.dtype().bytes();
    TensorView mark = Cast.scalar(separator == null ? 0 : separator, values.dtype());
    TensorView tokens = TensorView.allocate(values.dtype(), rows.size(), length);
    int[] positions = new int[tokens.size()];
    List<TensorView> segments = new ArrayList<>();
    for (List<Piece> row : rows) {
      int at = segments.size() * length;
      for (Piece piece : row) {
        values
            .region(piece.start(), new int[] {piece.elements()})
            .copyTo(tokens.buffer(), at * width);
        if (piece.separated()) {
          mark.copyTo(tokens.buffer(), (at + piece.elements()) * width);
        }
        for (int position = 0; position < piece.size(); position++) {
          positions[at++] = position;
        }
      }
      segments.add(JavaArrays.of(row.stream().mapToInt(Piece::size).toArray()));
    }
    return Internals.batch(
        BatchColumns.onHeap(
            List.of(
                Column.ofStacked(column, tokens, null, false),
                Column.ofStacked(
                    POSITIONS, JavaArrays.fromFlat(positions, tokens.shape()), null, false),
                Column.ofTensors(SEGMENTS, TensorSpec.ragged(DType.INT32), segments))));
  }
}
