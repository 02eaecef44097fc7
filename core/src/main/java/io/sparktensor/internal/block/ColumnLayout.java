package io.sparktensor.internal.block;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.tensor.RowPointer;
import io.sparktensor.internal.tensor.Shapes;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Pattern;
import org.apache.arrow.vector.TypeLayout;
import org.apache.arrow.vector.types.IntervalUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.FieldType;
import org.apache.parquet.io.api.Binary;
import org.jspecify.annotations.Nullable;

/**
 * How one column of a block lies in Arrow's buffers.
 *
 * <p>A tensor column takes the narrowest layout that holds its rows: {@code FixedSizeBinary} for
 * one shape, {@code LargeBinary} for one axis that varies, and else a struct of the data and the
 * shapes. A block can therefore hold rows that do not fit their column's spec; a later stage
 * refuses them by name, or a transform mends them. The layouts of one column are interned, and
 * compared by identity.
 *
 * <p>In a spool, tensors of one shape may instead stay in {@link LinkedFiles}. The column then has
 * each row's place there, as an int64, and no nulls.
 */
public final class ColumnLayout {
  /** The metadata key that names a field's type if its bytes are in Spark's own form. */
  public static final String OPAQUE = "sparktensor.opaque";

  private static final String DTYPE = "sparktensor.dtype";
  private static final String SHAPE = "sparktensor.shape";
  private static final String LINKED = "sparktensor.linked";
  private static final Pattern LENGTH = Pattern.compile("-?\\d+");

  /** Arrow's C++ counts a fixed value's bits in an int. Arrow 12 also refuses a width of 0. */
  private static final int WIDEST = Integer.MAX_VALUE / Byte.SIZE;

  enum Kind {
    /** Row i is at i times the width. */
    FIXED,
    /** Row i is between two offsets into the data. */
    BYTES,
    /** Row i is between two offsets into the child. */
    LIST,
    STRUCT
  }

  final Field field;
  final Kind kind;

  /** The bytes of a value if the kind is fixed, and else those of an offset. */
  final int width;

  final List<ColumnLayout> children;

  /** Null unless it holds numbers, or tensors of one dtype. */
  final @Nullable DType dtype;

  /** With ANY for each axis that varies; null if the rank does. */
  final int @Nullable [] shape;

  /** Null unless its values are the places of tensors in these files. */
  final @Nullable LinkedFiles files;

  /** The bytes of a row, wherever it lies, if the kind is fixed. */
  final int rowBytes;

  /** Null if this holds no tensors. */
  private final @Nullable Family family;

  /** What {@link #variant} gave last. Most blocks of a column ask for the same. */
  private volatile @Nullable ColumnLayout lastVariant;

  private record Family(boolean ragged, Map<Object, ColumnLayout> members) {}

  private ColumnLayout(
      Field field,
      List<ColumnLayout> children,
      @Nullable DType dtype,
      int @Nullable [] shape,
      @Nullable Family family) {
    this(field, children, dtype, shape, family, null);
  }

  private ColumnLayout(
      Field field,
      List<ColumnLayout> children,
      @Nullable DType dtype,
      int @Nullable [] shape,
      @Nullable Family family,
      @Nullable LinkedFiles files) {
    this.field =
        new Field(
            field.getName(),
            field.getFieldType(),
            children.stream().map(child -> child.field).toList());
    this.children = children;
    this.dtype = dtype;
    this.shape = shape;
    this.family = family;
    ArrowType type = field.getType();
    this.kind =
        switch (type.getTypeID()) {
          case Binary, Utf8, LargeBinary -> Kind.BYTES;
          case List, Map -> Kind.LIST;
          case Struct -> Kind.STRUCT;
          default -> Kind.FIXED;
        };
    this.width = widthOf(type);
    this.files = files;
    this.rowBytes =
        files == null || dtype == null || shape == null
            ? width
            : Shapes.size(dtype, shape) * dtype.bytes();
  }

  /** Returns the type as text, which is equal for types that differ only in how they are stored. */
  public String type() {
    if (field.getType() instanceof ArrowType.Timestamp time) {
      return "Timestamp in " + time.getUnit() + (time.getTimezone() == null ? "" : " with a zone");
    }
    List<String> inside =
        children.stream()
            .map(child -> (kind == Kind.STRUCT ? child.field.getName() + ": " : "") + child.type())
            .toList();
    return dtype != null
        ? dtype.toString()
        : field.getType().toString().replace("Large", "") + (inside.isEmpty() ? "" : inside);
  }

  /** Returns the layout of a non-tensor field. Booleans take a byte, so they can be viewed. */
  public static ColumnLayout of(Field field) {
    DType dtype = field.getType() instanceof ArrowType.Int ? dtypeIn(field) : null;
    dtype = dtype == null ? ArrowTypes.dtype(field) : dtype;
    Field stored =
        dtype == DType.BOOL
            ? new Field(
                field.getName(),
                new FieldType(
                    field.isNullable(),
                    ArrowTypes.plain(DType.UINT8),
                    null,
                    Map.of(DTYPE, dtype.toString())),
                List.of())
            : field;
    return new ColumnLayout(
        stored,
        field.getChildren().stream().map(ColumnLayout::of).toList(),
        dtype,
        dtype == null ? null : new int[0],
        null);
  }

  public static ColumnLayout numbers(String name, DType dtype) {
    return of(Field.nullable(name, ArrowTypes.plain(dtype)));
  }

  /** Returns the layout of a tensor column that has had nothing but nulls. */
  public static ColumnLayout tensors(String name, boolean ragged) {
    return new ColumnLayout(
        Field.nullable(name, ArrowType.Null.INSTANCE),
        List.of(),
        null,
        null,
        new Family(ragged, new ConcurrentHashMap<>()));
  }

  /** Returns the layout that a block file has for this column. */
  ColumnLayout stored(Field inFile) {
    if (!isTensor() || inFile.getType() instanceof ArrowType.Null) {
      return this;
    }
    String axes = inFile.getMetadata().get(SHAPE);
    return variant(
        dtypeIn(inFile),
        axes == null
            ? null
            : LENGTH.matcher(axes).results().mapToInt(n -> Integer.parseInt(n.group())).toArray());
  }

  private static @Nullable DType dtypeIn(Field field) {
    String name = field.getMetadata().get(DTYPE);
    return name == null ? null : DType.parse(name);
  }

  boolean isTensor() {
    return family != null;
  }

  /** Returns whether it is that of a tensor column that has had only nulls. */
  boolean isUnsettled() {
    return isTensor() && kind == Kind.FIXED && dtype == null;
  }

  boolean hasOffsets() {
    return kind == Kind.BYTES || kind == Kind.LIST;
  }

  boolean hasData() {
    return kind == Kind.BYTES || kind == Kind.FIXED;
  }

  boolean holds(RowPointer row) {
    return dtype == null
        ? kind == Kind.STRUCT
        : files == null
            && dtype == row.dtype
            && (shape == null || Shapes.matches(shape, row.dims, row.rank));
  }

  /** Returns the narrowest layout that holds this one's rows and another. */
  ColumnLayout widened(RowPointer row) {
    int[] wider = row.shape();
    if (isUnsettled()) {
      if (requireNonNull(family).ragged() && wider.length > 0) {
        wider[0] = TensorSpec.ANY;
      }
      return variant(row.dtype, wider);
    }
    if (dtype != row.dtype || shape == null || shape.length != wider.length) {
      return variant(dtype == row.dtype ? dtype : null, null);
    }
    for (int axis = 0; axis < wider.length; axis++) {
      wider[axis] = shape[axis] == wider[axis] ? wider[axis] : TensorSpec.ANY;
    }
    return variant(dtype, wider);
  }

  /** Returns a layout that holds these fixed rows, and in which a null takes no room. */
  ColumnLayout withOffsets() {
    int[] wider = requireNonNull(shape).clone();
    wider[0] = TensorSpec.ANY;
    return variant(dtype, wider);
  }

  /** Returns the layout of the same column for other tensors. */
  ColumnLayout variant(@Nullable DType newDType, int @Nullable [] newShape) {
    ColumnLayout found = lastVariant;
    if (found == null || found.dtype != newDType || !Arrays.equals(found.shape, newShape)) {
      found =
          requireNonNull(family)
              .members()
              .computeIfAbsent(
                  newDType + Arrays.toString(newShape), key -> create(newDType, newShape));
      lastVariant = found;
    }
    return found;
  }

  /** Returns the layout for the places of these tensors, which must be of the fixed kind. */
  ColumnLayout linked(LinkedFiles in) {
    return requireNonNull(family)
        .members()
        .computeIfAbsent(
            List.of(this, in),
            key -> {
              Map<String, String> metadata = new TreeMap<>(field.getMetadata());
              metadata.put(LINKED, "true");
              Field places =
                  ArrowTypes.parent(field.getName(), ArrowTypes.plain(DType.INT64), metadata);
              return new ColumnLayout(places, List.of(), dtype, shape, family, in);
            });
  }

  /** Returns the layout for the same tensors in a block's own memory. */
  ColumnLayout copied() {
    return files == null ? this : variant(dtype, shape);
  }

  /** Returns this column's layout for the tensors that another schema has in {@code other}. */
  ColumnLayout like(ColumnLayout other) {
    ColumnLayout copied = variant(other.dtype, other.shape);
    return other.files == null ? copied : copied.linked(other.files);
  }

  private ColumnLayout create(@Nullable DType newDType, int @Nullable [] newShape) {
    Map<String, String> metadata = new TreeMap<>();
    ArrowType type = ArrowType.Struct.INSTANCE;
    if (newDType != null) {
      metadata.put(DTYPE, newDType.toString());
    }
    if (newDType != null && newShape != null) {
      metadata.put(SHAPE, Arrays.toString(newShape));
      long varying = Arrays.stream(newShape).filter(length -> length == TensorSpec.ANY).count();
      if (varying == 0) {
        int bytes = Shapes.size(newDType, newShape) * newDType.bytes();
        type = bytes == 0 || bytes > WIDEST ? type : new ArrowType.FixedSizeBinary(bytes);
      } else if (varying == 1 && Arrays.stream(newShape).noneMatch(length -> length == 0)) {
        type = ArrowType.LargeBinary.INSTANCE;
      }
    }
    List<ColumnLayout> parts = new ArrayList<>();
    if (type instanceof ArrowType.Struct) {
      parts.add(of(Field.nullable("data", ArrowType.LargeBinary.INSTANCE)));
      parts.add(
          of(
              ArrowTypes.parent(
                  "shape", ArrowType.List.INSTANCE, Map.of(), numbers("item", DType.INT32).field)));
      if (newDType == null) {
        parts.add(numbers("dtype", DType.INT8));
      }
    }
    return new ColumnLayout(
        ArrowTypes.parent(field.getName(), type, metadata), parts, newDType, newShape, family);
  }

  private static int widthOf(ArrowType type) {
    return switch (type.getTypeID()) {
      case Null, Struct -> 0;
      case Binary, Utf8, List, Map -> Integer.BYTES;
      case LargeBinary -> Long.BYTES;
      case FixedSizeBinary -> ((ArrowType.FixedSizeBinary) type).getByteWidth();
      case Interval ->
          ((ArrowType.Interval) type).getUnit() == IntervalUnit.YEAR_MONTH
              ? Integer.BYTES
              : 2 * Long.BYTES;
      default ->
          TypeLayout.getTypeLayout(type).getBufferLayouts().get(1).getTypeBitWidth() / Byte.SIZE;
    };
  }
}
