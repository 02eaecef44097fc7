package io.sparktensor.internal.table;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.DType;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.column.CellTypes;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.NestedTensors;
import io.sparktensor.internal.formats.ForeignTensor;
import io.sparktensor.internal.formats.IpcField;
import io.sparktensor.internal.formats.IpcTypes;
import io.sparktensor.internal.formats.ListSpecs;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.Signatures;
import java.util.stream.Collectors;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/**
 * One column of a table.
 *
 * @param field the type of the values in the files, as a block would hold them
 */
public record TableColumn(ColumnType type, Field field, Storage storage) {
  private static final String PLAIN = "spark.tensor.plain";

  enum Storage {
    /** It holds no tensors. */
    VALUES,
    CELLS,
    /** Nested lists, or structs of data and a shape. */
    LISTS,
    /** One of Arrow's or Ray's types. */
    FOREIGN
  }

  /** Finds out whether a column holds tensors, from what Arrow's or Spark's schema says of it. */
  static TableColumn of(Field field, @Nullable IpcField inArrow, JsonNode inSpark) {
    String udt = inSpark.path("type").path("class").asText();
    JsonNode metadata = inSpark.path("metadata");
    TensorSpec cells = CellTypes.spec(inSpark);
    if (cells != null) {
      return tensors(field, cells, Storage.CELLS);
    }
    if (SparkTypes.hasVariant(inSpark.path("type"))) {
      throw IpcTypes.unsupported("variant");
    }
    if (metadata.has(PLAIN)) {
      String[] words = metadata.path(PLAIN).asText().split(" ", 2);
      TensorKind kind = Checks.choice(PLAIN, words[0], TensorKind.class);
      return tensors(field, Signatures.parse(kind, words[words.length - 1]), Storage.LISTS);
    }
    ForeignTensor foreign = inArrow == null ? null : ForeignTensor.of(inArrow);
    if (foreign != null) {
      return tensors(field, foreign.spec(), Storage.FOREIGN);
    }
    TensorSpec lists = inArrow == null ? null : listsSpec(field, inArrow);
    if (lists != null) {
      return tensors(field, lists, Storage.LISTS);
    }
    TableColumn plain = values(field, udt.endsWith(".VectorUDT") ? DType.FLOAT64 : dtypeIn(field));
    return new TableColumn(
        NestedTensors.noted(plain.type(), inSpark.path("type")), field, Storage.VALUES);
  }

  static TableColumn of(Field field) {
    return values(field, dtypeIn(field));
  }

  private static TableColumn values(Field field, @Nullable DType dtype) {
    ColumnType.Form form =
        dtype == null
            ? ColumnType.Form.OTHER
            : field.getChildren().isEmpty() ? ColumnType.Form.NUMBER : ColumnType.Form.LIST;
    TensorSpec spec = TensorSpec.of(TensorKind.FIXED);
    spec = dtype == null ? spec : spec.withDType(dtype);
    spec = form == ColumnType.Form.NUMBER ? spec.withShape() : spec;
    return new TableColumn(
        new ColumnType(field.getName(), form, spec, null), field, Storage.VALUES);
  }

  private static TableColumn tensors(Field field, TensorSpec spec, Storage storage) {
    return new TableColumn(ColumnType.tensor(field.getName(), spec), field, storage);
  }

  /** Reads Hugging Face's {@code Array2D} to {@code Array5D}, and our type for mixed ranks. */
  private static @Nullable TensorSpec listsSpec(Field field, IpcField inArrow) {
    if (inArrow.extensionName().equals(ArrowTypes.MIXED_RANKS)) {
      return TensorSpec.ragged(ListTensors.dtype(field));
    }
    return ListSpecs.ofHuggingFace(inArrow);
  }

  /** Returns the dtype of a number, or of those inside lists, and null for any other type. */
  static @Nullable DType dtypeIn(Field field) {
    if (!(field.getType() instanceof ArrowType.List)) {
      return ArrowTypes.dtype(field);
    }
    Field item = field.getChildren().get(0);
    return item.getType().equals(IpcTypes.SPARK_UINT64) ? DType.UINT64 : dtypeIn(item);
  }

  /** Returns the bytes of each row if it is a fixed tensor of a known form, and else -1. */
  long fixedRowBytes() {
    TensorSpec spec = type.spec();
    if (!type.isTensor() || type.isRagged() || spec.dtype().isEmpty() || spec.shape().isEmpty()) {
      return -1;
    }
    DType dtype = spec.dtype().orElseThrow();
    return (long) Shapes.size(dtype, spec.shape().orElseThrow()) * dtype.bytes();
  }

  String name() {
    return type.name();
  }

  TableColumn withNesting(@Nullable NestedTensors nesting) {
    return new TableColumn(
        new ColumnType(name(), type.form(), type.spec(), nesting), field, storage);
  }

  /** Returns a column that holds both this file's tensors and another's, or null if none can. */
  @Nullable TableColumn joined(TableColumn other) {
    if (equals(other)) {
      return this;
    }
    TensorSpec spec = type.spec();
    TensorSpec theirSpec = other.type.spec();
    if (storage != Storage.CELLS || other.storage != storage || spec.kind() != theirSpec.kind()) {
      return null;
    }
    // Hints may differ. The rows are checked against each other anyway.
    TensorSpec open = TensorSpec.of(spec.kind());
    boolean agree = spec.dtype().equals(theirSpec.dtype());
    return tensors(
        field, spec.dtype().filter(unused -> agree).map(open::withDType).orElse(open), storage);
  }

  /** Describes its type for messages. */
  String described() {
    return type.isTensor() ? type.spec().toString() : described(field);
  }

  private static String described(Field field) {
    DType dtype = ArrowTypes.dtype(field);
    return dtype != null
        ? dtype.toString()
        : field.getChildren().isEmpty()
            ? field.getType().toString()
            : field.getChildren().stream()
                .map(child -> child.getName() + ": " + described(child))
                .collect(Collectors.joining(", ", field.getType().getTypeID() + "<", ">"));
  }
}
