package io.sparktensor.internal.parquet;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.block.Scalars;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.sql.Date;
import java.sql.Timestamp;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName;

/** Reads a leaf column whose values a block holds in another form, or in a wider type. */
final class ConvertedValues extends ColumnValues {
  private static final long JULIAN_DAY_OF_EPOCH = 2_440_588;

  private final FlatValues values;
  private final PrimitiveTypeName physical;
  private final Field stored;
  private final Field wanted;
  private final boolean legacy;

  private ConvertedValues(
      FlatValues values, SchemaNode leaf, Field stored, Field wanted, boolean legacy) {
    this.values = values;
    this.physical = leaf.physical();
    this.stored = stored;
    this.wanted = wanted;
    this.legacy = legacy;
  }

  /** Returns whether a type holds a leaf's values, or can at least tell which it does not. */
  static boolean canRead(SchemaNode leaf, Field wanted) {
    Field stored = Field.nullable(leaf.name(), ParquetTypes.type(leaf, null));
    return stored.getType().equals(wanted.getType())
        || Scalars.widens(stored, wanted)
        || (stored.getType() instanceof ArrowType.Int && ArrowTypes.dtype(wanted) == DType.FLOAT64)
        || isHeldAs(stored, wanted)
        || isFloat16(leaf, wanted);
  }

  /**
   * Returns a reader that converts only if it must. The types have passed {@link #canRead}.
   *
   * @param legacy whether its dates or times are in the {@link LegacyCalendar}
   */
  static ColumnValues of(DataPages pages, SchemaNode leaf, Field wanted, boolean legacy) {
    Field stored = Field.nullable(leaf.name(), ParquetTypes.type(leaf, null));
    ArrowType type = stored.getType();
    CorruptFile.check(isStorable(type, leaf.physical()), RowGroupReader.MISMATCH);
    DType storedDType = ArrowTypes.dtype(stored);
    DType wantedDType = ArrowTypes.dtype(wanted);
    if (isHeldAs(stored, wanted)) {
      return new FlatValues(pages, wantedDType == null ? storedDType : wantedDType);
    }
    if (isFloat16(leaf, wanted)) {
      return new FlatValues(pages, wantedDType);
    }
    boolean same = type.equals(wanted.getType());
    FlatValues values =
        new FlatValues(
            pages,
            storedDType != null
                ? storedDType
                : switch (leaf.physical()) {
                  case INT32 -> DType.INT32;
                  case INT64 -> DType.INT64;
                  default -> null;
                });
    if (!same
        && storedDType != null
        && wantedDType != null
        && WidenedNumbers.covers(storedDType, wantedDType)) {
      return new WidenedNumbers(values, storedDType, wantedDType);
    }
    boolean asItIs =
        wanted.getType() instanceof ArrowType.Binary
            || wanted.getType() instanceof ArrowType.Utf8
            || (same
                && !(type instanceof ArrowType.Decimal)
                && leaf.physical() != PrimitiveTypeName.INT96);
    return asItIs && !legacy ? values : new ConvertedValues(values, leaf, stored, wanted, legacy);
  }

  /** Returns whether a physical type fits a logical one. NumberDecoder checks plain numbers. */
  private static boolean isStorable(ArrowType type, PrimitiveTypeName physical) {
    boolean bytes =
        physical == PrimitiveTypeName.BINARY || physical == PrimitiveTypeName.FIXED_LEN_BYTE_ARRAY;
    boolean narrow = physical == PrimitiveTypeName.INT32;
    boolean wide = physical == PrimitiveTypeName.INT64;
    return switch (type.getTypeID()) {
      case Utf8 -> bytes;
      case Decimal -> bytes || narrow || wide;
      case Date -> narrow;
      case Time -> ((ArrowType.Time) type).getBitWidth() == Integer.SIZE ? narrow : wide;
      case Timestamp -> wide || physical == PrimitiveTypeName.INT96;
      default -> true;
    };
  }

  /** Spark 3.5's Parquet library does not know the annotation, so it may have been dropped. */
  private static boolean isFloat16(SchemaNode leaf, Field wanted) {
    return ArrowTypes.dtype(wanted) == DType.FLOAT16
        && leaf.physical() == PrimitiveTypeName.FIXED_LEN_BYTE_ARRAY;
  }

  /** Returns whether Arrow's writers store a type as the bits of such integers. */
  private static boolean isHeldAs(Field stored, Field wanted) {
    if (!(stored.getType() instanceof ArrowType.Int)) {
      return false;
    }
    DType dtype = ArrowTypes.dtype(wanted);
    return switch (requireNonNull(ArrowTypes.dtype(stored))) {
      case INT8 -> dtype == DType.BOOL;
      case UINT16 -> dtype == DType.BFLOAT16 || dtype == DType.FLOAT16;
      case INT64 -> wanted.getType() instanceof ArrowType.Duration;
      default -> false;
    };
  }

  @Override
  public void next() throws IOException {
    values.next();
    isNull = values.isNull;
  }

  @Override
  protected void addValueTo(ColumnBuilder column) {
    Object value = value();
    if (legacy) {
      LegacyCalendar.requireModern(value);
    }
    column.addBytes(Scalars.encode(wanted, value));
  }

  private Object value() {
    if (stored.getType() instanceof ArrowType.Decimal decimal) {
      return new BigDecimal(
          switch (physical) {
            case INT32 -> BigInteger.valueOf(values.bits << Integer.SIZE >> Integer.SIZE);
            case INT64 -> BigInteger.valueOf(values.bits);
            default -> new BigInteger(values.bytes, values.offset, values.length);
          },
          decimal.getScale());
    }
    if (physical == PrimitiveTypeName.INT96) {
      ByteBuffer in = TensorView.wrap(values.bytes);
      return Instant.EPOCH
          .plus(in.getInt(values.offset + Long.BYTES) - JULIAN_DAY_OF_EPOCH, ChronoUnit.DAYS)
          .plusNanos(in.getLong(values.offset))
          .truncatedTo(ChronoUnit.MICROS);
    }
    int width = physical == PrimitiveTypeName.INT32 ? Integer.BYTES : Long.BYTES;
    return Scalars.decode(stored, Scalars.littleEndian(values.bits, width));
  }
}
