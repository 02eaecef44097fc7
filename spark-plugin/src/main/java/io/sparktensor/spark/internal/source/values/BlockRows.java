package io.sparktensor.spark.internal.source.values;

import static java.util.Objects.requireNonNull;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockColumn;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.HeapGuard;
import io.sparktensor.internal.tensor.Lease;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.udt.internal.TensorFields;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.NoSuchElementException;
import java.util.function.LongConsumer;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeArrayData;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.catalyst.expressions.codegen.UnsafeRowWriter;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.types.CalendarInterval;
import org.jspecify.annotations.Nullable;

/**
 * Gives some columns of blocks as Spark's rows. A value is copied once, into a row that the next
 * reuses. A batch UDF or a loader that finds this as its input takes the {@link #blocks} instead,
 * and a file writer the {@link #columns}.
 */
public final class BlockRows extends scala.collection.AbstractIterator<InternalRow> {
  /** The last step of the task that this thread runs. */
  private static final ThreadLocal<@Nullable BlockRows> OFFERED = new ThreadLocal<>();

  private final PullIterator<Block> input;
  private final int[] indices;
  private final Field[] fields;
  private final LongConsumer counter;
  private final UnsafeRowWriter writer;
  private final RowPointer pointer = new RowPointer();
  private final Lease lease = new Lease();
  private ByteBuffer buffer = TensorView.wrap(new byte[0]);
  private @Nullable Block block;
  private int row;
  private boolean unread = true;
  private boolean ended;

  /** Stands for each row once none is made. It has no fields, so reading it fails. */
  private @Nullable InternalRow unmade;

  private interface Field {
    void write(int ordinal, BlockColumn values);
  }

  /** {@code counter} is told the rows of each block. */
  public BlockRows(
      PullIterator<Block> input, StructType schema, int[] indices, LongConsumer counter) {
    this.input = input;
    this.indices = indices;
    this.counter = counter;
    this.writer = new UnsafeRowWriter(indices.length);
    this.fields =
        Arrays.stream(indices)
            .mapToObj(i -> field(schema.fields()[i].dataType()))
            .toArray(Field[]::new);
  }

  /** Scala 2.12's {@code drop} reads some rows, and then returns this same iterator. */
  public boolean isUnread() {
    return unread;
  }

  /** Returns the blocks themselves, in place of any row. */
  public PullIterator<Block> blocks(BlockSchema schema) {
    return () -> {
      Block next = take();
      return next == null ? null : next.select(schema, indices);
    };
  }

  /** Lets {@link #sourceOf} find this on the current thread, until {@link #end}. */
  public void offerToWriter() {
    OFFERED.set(this);
  }

  /** Returns the iterator whose last row this is, or null. Spark gives a writer only the rows. */
  @SuppressWarnings("ReferenceEquality") // An equal row may come from elsewhere.
  public static @Nullable BlockRows sourceOf(InternalRow row) {
    BlockRows rows = OFFERED.get();
    return rows != null && (row == rows.unmade || row == rows.writer.getRow()) ? rows : null;
  }

  /** From now on, {@link #next} only moves on. Its caller reads {@link #columns} itself. */
  public void stopMakingRows() {
    unmade = new GenericInternalRow(0);
  }

  /** Returns the columns that hold the last row. They are valid until a row of another is due. */
  public BlockColumn[] columns() {
    BlockColumn[] columns = new BlockColumn[indices.length];
    Arrays.setAll(columns, i -> requireNonNull(block).column(indices[i]));
    return columns;
  }

  /** Returns the index of the last row in {@link #columns}. */
  public int lastRow() {
    return row - 1;
  }

  public boolean blockHasEnded() {
    return row == requireNonNull(block).rows();
  }

  /** Waits for any read that is under way, and refuses later ones. */
  public void end() {
    OFFERED.remove();
    lease.end();
  }

  private @Nullable Block take() {
    Block next = ended ? null : lease.<@Nullable Block>during(input::next);
    unread = false;
    ended = next == null;
    counter.accept(next == null ? 0 : next.rows());
    return next;
  }

  @Override
  public boolean hasNext() {
    while (!ended && (block == null || row == block.rows())) {
      if (block != null) {
        block.release();
        block = null;
      }
      block = take();
      row = 0;
    }
    return !ended;
  }

  @Override
  public InternalRow next() {
    if (!hasNext()) {
      throw new NoSuchElementException();
    }
    if (unmade != null) {
      row++;
      return unmade;
    }
    Block current = requireNonNull(block);
    writer.reset();
    writer.zeroOutNullBytes();
    lease.enter();
    try {
      for (int i = 0; i < fields.length; i++) {
        fields[i].write(i, current.column(indices[i]));
      }
    } finally {
      lease.exit();
    }
    row++;
    return writer.getRow();
  }

  private Field field(DataType type) {
    ValueForm form = ValueForm.of(type);
    // Spark keeps room for these even where they are null.
    if (type instanceof DecimalType decimal) {
      return (i, values) -> {
        Decimal value = (Decimal) form.read(values, row);
        if (value == null && UnsafeRow.isFixedLength(type)) {
          writer.setNullAt(i);
        } else {
          writer.write(i, value, decimal.precision(), decimal.scale());
        }
      };
    }
    if (type.equals(DataTypes.CalendarIntervalType)) {
      return (i, values) -> writer.write(i, (CalendarInterval) form.read(values, row));
    }
    Field present = present(type, form);
    return (i, values) -> {
      if (values.isNull(row)) {
        writer.setNullAt(i);
      } else {
        present.write(i, values);
      }
    };
  }

  private Field present(DataType type, ValueForm form) {
    if (TensorFields.kind(type) != null) {
      return this::cell;
    }
    if (type instanceof StringType || type.equals(DataTypes.BinaryType)) {
      return (i, values) -> {
        int start = values.start(row);
        int size = values.start(row + 1) - start;
        int at = append(i, size);
        buffer.put(at, values.data(), start, size);
      };
    }
    if (UnsafeRow.isFixedLength(type)) {
      return switch (type.defaultSize()) {
        case 1 -> (i, values) -> writer.write(i, values.data().get(row));
        case 2 -> (i, values) -> writer.write(i, values.data().getShort(values.start(row)));
        case 4 -> (i, values) -> writer.write(i, values.data().getInt(values.start(row)));
        default -> (i, values) -> writer.write(i, values.data().getLong(values.start(row)));
      };
    }
    Field nested = nested(type, form);
    return !(type instanceof ArrayType)
        ? nested
        : (i, values) -> {
          if (values.locateList(row, pointer)) {
            array(i);
          } else {
            nested.write(i, values);
          }
        };
  }

  private void cell(int ordinal, BlockColumn values) {
    values.locate(row, pointer);
    int header = Cells.headerSize(pointer.rank);
    int bytes = pointer.size * pointer.dtype.bytes();
    HeapGuard.checkCarries("A cell", bytes);
    int at = append(ordinal, header + bytes);
    Cells.writeHeader(pointer, buffer, at);
    buffer.put(at + header, pointer.buffer, pointer.offset, bytes);
  }

  /** Writes numbers as an {@code UnsafeArrayData}: their count, their null bits, and themselves. */
  private void array(int ordinal) {
    int header = UnsafeArrayData.calculateHeaderPortionInBytes(pointer.size);
    int bytes = pointer.size * pointer.dtype.bytes();
    int at = append(ordinal, header + words(bytes));
    Arrays.fill(writer.getBuffer(), at, at + header, (byte) 0);
    buffer.putLong(at, pointer.size).put(at + header, pointer.buffer, pointer.offset, bytes);
    Arrays.fill(writer.getBuffer(), at + header + bytes, at + header + words(bytes), (byte) 0);
  }

  /**
   * A nested value has no offset that points outside itself, so its bytes can move to another row.
   */
  private Field nested(DataType type, ValueForm form) {
    UnsafeProjection[] alone = new UnsafeProjection[1];
    return (i, values) -> {
      alone[0] = alone[0] == null ? UnsafeProjection.create(new DataType[] {type}) : alone[0];
      byte[] bytes =
          alone[0]
              .apply(new GenericInternalRow(new Object[] {form.read(values, row)}))
              .getBinary(0);
      writer.write(i, bytes);
    };
  }

  /** Reserves bytes for a value, and returns where they start in {@link #buffer}. */
  @SuppressWarnings("ByteBufferBackingArray") // It wraps whole arrays.
  private int append(int ordinal, int size) {
    int padded = words(size);
    writer.grow(padded);
    if (buffer.array() != writer.getBuffer()) {
      buffer = TensorView.wrap(writer.getBuffer());
    }
    int at = writer.cursor() - Platform.BYTE_ARRAY_OFFSET;
    if (padded > size) {
      buffer.putLong(at + padded - Long.BYTES, 0);
    }
    writer.increaseCursor(size);
    writer.setOffsetAndSizeFromPreviousCursor(ordinal, at + Platform.BYTE_ARRAY_OFFSET);
    writer.increaseCursor(padded - size);
    return at;
  }

  private static int words(int bytes) {
    return (bytes + Long.BYTES - 1) & -Long.BYTES;
  }
}
