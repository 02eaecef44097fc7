package io.sparktensor.spark.internal.schema;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.compat.Jobs;
import io.sparktensor.spark.internal.compat.PageChecks;
import io.sparktensor.udt.internal.TensorFields;
import java.io.Serial;
import java.io.Serializable;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** Learns the dtype and shape of tensor columns from their cells. */
public final class SpecInference {
  private SpecInference() {}

  /** Reads every cell's header, in one job. A column with no tensor to see keeps its hint. */
  public static Map<String, TensorSpec> describe(Dataset<Row> frame) {
    Map<String, TensorSpec> specs = hints(frame.schema());
    if (specs.isEmpty() || frame.isStreaming()) {
      return specs;
    }
    List<String> names = List.copyOf(specs.keySet());
    List<TensorKind> kinds = specs.values().stream().map(TensorSpec::kind).toList();
    JavaRDD<Common[]> seen =
        cells(frame, names)
            .javaRDD()
            .mapPartitions(
                rows -> {
                  Common[] commons = new Common[names.size()];
                  Arrays.setAll(commons, i -> new Common(names.get(i), kinds.get(i)));
                  rows.forEachRemaining(
                      row -> {
                        for (int i = 0; i < commons.length; i++) {
                          if (!row.isNullAt(i)) {
                            commons[i].add(decode(names.get(i), row.getAs(i)));
                          }
                        }
                      });
                  return Collections.singleton(commons).iterator();
                });
    List<Common[]> partitions = Jobs.cancellable(seen.context(), seen::collect);
    for (int i = 0; i < names.size(); i++) {
      Common total = new Common(names.get(i), kinds.get(i));
      for (Common[] partition : partitions) {
        total.merge(partition[i]);
      }
      total.spec().ifPresent(spec -> specs.put(total.column, spec));
    }
    return specs;
  }

  public static Map<String, TensorSpec> hints(StructType schema) {
    Map<String, TensorSpec> specs = new LinkedHashMap<>();
    Schemas.columns(schema).stream()
        .filter(ColumnType::isTensor)
        .forEach(column -> specs.put(column.name(), column.spec()));
    return specs;
  }

  /** Returns a column's hint, with what it lacks taken from the first row that is not null. */
  public static TensorSpec complete(Dataset<Row> frame, String column) {
    TensorSpec hint = Schemas.tensorSpec(Schemas.field(frame.schema(), column));
    if ((hint.dtype().isPresent() && hint.shape().isPresent()) || frame.isStreaming()) {
      return hint;
    }
    for (Row row :
        cells(frame, List.of(column)).where(Schemas.ref(column).isNotNull()).takeAsList(1)) {
      return complete(hint, decode(column, row.getAs(0)));
    }
    return hint;
  }

  public static TensorSpec complete(TensorSpec hint, TensorView first) {
    int[] shape =
        Arrays.stream(first.shape())
            .map(length -> hint.kind() == TensorKind.FIXED ? length : TensorSpec.ANY)
            .toArray();
    return hint.withDType(hint.dtype().orElse(first.dtype())).withShape(hint.shape().orElse(shape));
  }

  /**
   * Returns a spec with a dtype and, if asked, a shape. It looks at a row only for what is missing.
   */
  public static TensorSpec require(Dataset<Row> frame, String column, boolean shape) {
    TensorSpec hint = Schemas.tensorSpec(Schemas.field(frame.schema(), column));
    TensorSpec spec = shape || hint.dtype().isEmpty() ? complete(frame, column) : hint;
    if (spec.dtype().isEmpty() || (shape && spec.shape().isEmpty())) {
      throw new TensorException(
          "Column \"%s\" is %s, and has no row to tell the rest from, or is a stream. Declare it with Tensors.toTensor(df, column, spec)."
              .formatted(column, spec));
    }
    return spec;
  }

  public static Dataset<Row> withHint(Dataset<Row> frame, String column, TensorSpec spec) {
    Metadata metadata =
        TensorFields.withHint(Schemas.field(frame.schema(), column).metadata(), spec);
    return frame.withColumn(column, Schemas.ref(column).as(column, metadata));
  }

  private static Dataset<Row> cells(Dataset<Row> frame, List<String> columns) {
    return PageChecks.verified(Schemas.withRawCells(Schemas.select(frame, columns)));
  }

  public static TensorView decode(String column, byte[] cell) {
    try {
      return Cells.decode(cell);
    } catch (TensorException e) {
      throw Failures.inColumn(column, e);
    }
  }

  /** The dtype and shape that the rows seen so far have in common. */
  private static final class Common implements Serializable {
    @Serial private static final long serialVersionUID = 1;

    private final String column;
    private final TensorKind kind;
    private @Nullable DType dtype;

    /** Null once ranks have differed. */
    private int @Nullable [] shape;

    Common(String column, TensorKind kind) {
      this.column = column;
      this.kind = kind;
    }

    void add(TensorView row) {
      add(row.dtype(), row.shape());
    }

    void merge(Common other) {
      if (other.dtype != null) {
        add(other.dtype, other.shape);
      }
    }

    private void add(DType rowDType, int @Nullable [] rowShape) {
      if (dtype == null) {
        dtype = rowDType;
        shape = rowShape;
      } else if (dtype != rowDType) {
        throw new TensorException(
            "Column \"%s\" has rows of both %s and %s. A column has one dtype: convert it with Tensors.cast."
                .formatted(column, dtype, rowDType));
      } else if (shape == null || rowShape == null) {
        shape = null;
      } else if (!Shapes.matches(shape, rowShape)) {
        if (kind == TensorKind.FIXED) {
          throw new TensorException(
              "Column \"%s\" is fixed, but has rows of both %s%s and %2$s%s. Resize them, or mark the column with Tensors.asRagged(df, \"%1$s\")."
                  .formatted(column, dtype, Shapes.format(shape), Shapes.format(rowShape)));
        }
        int[] known = shape;
        shape =
            known.length != rowShape.length
                ? null
                : IntStream.range(0, known.length)
                    .map(axis -> known[axis] == rowShape[axis] ? known[axis] : TensorSpec.ANY)
                    .toArray();
      }
    }

    Optional<TensorSpec> spec() {
      return Optional.ofNullable(dtype)
          .map(TensorSpec.of(kind)::withDType)
          .map(spec -> shape == null ? spec : spec.withShape(shape));
    }
  }
}
