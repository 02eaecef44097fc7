package io.sparktensor.internal.column;

import io.sparktensor.DType;
import io.sparktensor.Padding;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Elements;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * One column of one batch. Its rows stay in their chunks until they are stacked, concatenated or
 * padded, so a column that only passes through is never gathered.
 */
public final class Column {
  private final ColumnCollator collator;
  private volatile @Nullable TensorView stacked;
  private volatile @Nullable RaggedChunk concatenated;

  /** The rows of a column, and its index in their chunks. */
  public record Origin(RowSelection rows, int index) {}

  /** Makes a column of the values at {@code index} in the chunks of some rows. */
  public Column(SpecCheck check, RowSelection rows, int index, BatchArena arena) {
    this(new ColumnCollator(check, UnaryOperator.identity(), rows, index, arena));
  }

  private Column(ColumnCollator collator) {
    this.collator = collator;
  }

  public static Column of(ColumnType type, Chunk chunk) {
    return new Column(new SpecCheck(type), RowSelection.of(chunk), 0, BatchArena.HEAP);
  }

  /** Returns a column of these rows for each check, in order. */
  public static List<Column> over(List<SpecCheck> checks, RowSelection rows, BatchArena arena) {
    List<Column> columns = new ArrayList<>();
    for (SpecCheck check : checks) {
      columns.add(new Column(check, rows, columns.size(), arena));
    }
    return columns;
  }

  /**
   * Returns the rows of a tensor as a fixed column or, if {@code plain}, a column of numbers.
   *
   * @param present which rows are not null, or null if all are
   */
  public static Column ofStacked(
      String name, TensorView values, boolean @Nullable [] present, boolean plain) {
    if (values.rank() == 0) {
      throw new TensorException(
          "Column \"%s\" is given as %s, which has no axis for the rows. Reshape it to [1]."
              .formatted(name, values));
    }
    TensorSpec spec = TensorSpec.fixed(values.dtype(), Shapes.tail(values.shape()));
    ColumnType type =
        new ColumnType(name, plain ? ColumnType.Form.NUMBER : ColumnType.Form.TENSOR, spec, null);
    Column column = of(type, new StackedChunk(values, present, plain));
    column.stacked = present == null ? values : null;
    return column;
  }

  public static Column ofRagged(String name, RaggedChunk rows) {
    Column column = of(ColumnType.tensor(name, TensorSpec.ragged(rows.values().dtype())), rows);
    column.concatenated = rows;
    return column;
  }

  /** Returns a column of tensors, and refuses rows that do not fit the spec or each other. */
  public static Column ofTensors(
      String name, TensorSpec spec, List<? extends @Nullable TensorView> rows) {
    return of(ColumnType.tensor(name, spec), new ObjectChunk(rows)).checked();
  }

  /** Returns a column of Java values. {@code origin} is the engine's type for them, if known. */
  public static Column ofValues(
      String name, List<? extends @Nullable Object> values, @Nullable Serializable origin) {
    Object first = values.stream().filter(Objects::nonNull).findFirst().orElse(null);

    TensorView number = first == null ? null : Elements.unbox(first);
    ColumnType type =
        number == null
            ? new ColumnType(name, ColumnType.Form.OTHER, TensorSpec.of(TensorKind.FIXED), origin)
            : new ColumnType(
                name, ColumnType.Form.NUMBER, TensorSpec.fixed(number.dtype()), origin);
    return of(type, new ObjectChunk(new ArrayList<>(values)));
  }

  public ColumnType type() {
    return collator.check().type();
  }

  public String name() {
    return type().name();
  }

  /** Returns where its rows are stored, or null if gathering converts their dtype. */
  public @Nullable Origin origin() {
    return read(collator::origin);
  }

  /** Returns the hint, completed by the rows checked so far. */
  public TensorSpec spec() {
    return collator.check().spec();
  }

  public int rows() {
    return collator.rows();
  }

  /** Checks the header of every tensor now, rather than when the column is gathered. */
  public Column checked() {
    if (type().isTensor() && read(() -> collator.contiguous(false)) == null) {
      read(
          () -> {
            collator.walk(null, false, (row, count, pointer) -> {});
            return this;
          });
    }
    return this;
  }

  public TensorView stack(@Nullable Number fill) {
    TensorView known = stacked;
    if (known != null) {
      return known;
    }
    TensorView values = read(() -> collator.stack(fill));
    stacked = fill == null ? values : null;
    return values;
  }

  public RaggedChunk concatenate(@Nullable Number fill) {
    RaggedChunk known = concatenated;
    if (known != null) {
      return known;
    }
    RaggedChunk rows = read(() -> collator.concatenate(fill));
    concatenated = fill == null ? rows : null;
    return rows;
  }

  /** Returns {@link #concatenate}, and refuses a null row, which would look like an empty one. */
  public RaggedChunk concatenateWithoutNulls() {
    RaggedChunk rows = concatenate(null);
    for (int row = 0; row < rows.rows(); row++) {
      if (rows.shapes().isNull(row)) {
        throw collator.nullRow(row);
      }
    }
    return rows;
  }

  /** A null row is all padding, and masked. A null inside a list needs {@code nullFill}. */
  public PaddedRows pad(Padding padding, @Nullable Number nullFill) {
    return read(() -> new Padder(collator, padding, nullFill).pad());
  }

  /** Returns which rows are not null. */
  public boolean[] present() {
    boolean[] present = new boolean[rows()];
    return read(
        () -> {
          if (type().form() == ColumnType.Form.OTHER) {
            IntStream.range(0, rows()).forEach(row -> present[row] = collator.value(row) != null);
          } else if (collator.contiguous(false) != null) {
            Arrays.fill(present, true);
          } else {
            Number anyFill = type().form() == ColumnType.Form.LIST ? 0 : null;
            collator.walk(
                anyFill,
                false,
                (row, count, pointer) -> Arrays.fill(present, row, row + count, pointer != null));
          }
          return present;
        });
  }

  /** Returns each row as a tensor that owns its memory, ready to be stored. */
  public List<@Nullable TensorView> tensors(@Nullable Number fill) {
    List<@Nullable TensorView> tensors = new ArrayList<>(rows());
    return read(
        () -> {
          collator.walk(
              fill,
              false,
              (row, count, pointer) -> {
                if (pointer == null) {
                  tensors.add(null);
                  return;
                }
                TensorView first = pointer.view();
                for (int i = 0; i < count; i++) {
                  TensorView view =
                      collator.converted(first.region(i * pointer.size, first.shape()));
                  tensors.add(Cells.own(view));
                }
              });
          return Collections.<@Nullable TensorView>unmodifiableList(tensors);
        });
  }

  /** Returns each row as its Java value, or as a view if it is a tensor. */
  public List<@Nullable Object> values() {
    if (type().isTensor()) {
      return Collections.<@Nullable Object>unmodifiableList(tensors(null));
    }
    List<@Nullable Object> values = new ArrayList<>(rows());
    return read(
        () -> {
          for (int row = 0; row < rows(); row++) {
            values.add(collator.value(row));
          }
          return Collections.<@Nullable Object>unmodifiableList(values);
        });
  }

  /** Returns a row as its Java value, in which an array is a {@code List} and a tensor a view. */
  public @Nullable Object listed(int row) {
    return this.<@Nullable Object>read(() -> collator.listed(row));
  }

  public boolean hasNullRow() {
    boolean[] present = present();
    return IntStream.range(0, present.length).anyMatch(row -> !present[row]);
  }

  public boolean isPresent(int row) {
    return take(new int[] {row}).present()[0];
  }

  /** Returns a view of one row, under the batch's lease. A null is an error. */
  public TensorView view(int row) {
    return read(() -> collator.view(row));
  }

  /** Returns the same rows, to be gathered in the dtype that {@code conversion} makes of theirs. */
  public Column converting(UnaryOperator<DType> conversion) {
    return with(collator.check(), conversion, collator.selection());
  }

  public Column renamed(String name) {
    return name.equals(name())
        ? this
        : with(
            new SpecCheck(new ColumnType(name, type().form(), type().spec(), null)),
            collator.conversion(),
            collator.selection());
  }

  public Column take(int[] rows) {
    return with(collator.check(), collator.conversion(), collator.selection().take(rows));
  }

  private Column with(SpecCheck check, UnaryOperator<DType> conversion, RowSelection rows) {
    return new Column(
        new ColumnCollator(check, conversion, rows, collator.index(), collator.arena()));
  }

  /** The chunks are released when the arena's lease ends, so every read of them holds it. */
  private <T extends @Nullable Object> T read(Supplier<T> reader) {
    return collator.arena().lease().during(reader);
  }
}
