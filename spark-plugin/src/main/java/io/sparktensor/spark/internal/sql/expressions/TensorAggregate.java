package io.sparktensor.spark.internal.sql.expressions;

import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.ElementStatistic;
import io.sparktensor.internal.tensor.ElementStatistic.Statistic;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.compat.CaseClass;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.udt.internal.TensorFields;
import java.io.Serial;
import java.io.Serializable;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.function.Supplier;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.aggregate.ImperativeAggregate;
import org.apache.spark.sql.catalyst.expressions.aggregate.TypedImperativeAggregate;
import org.apache.spark.sql.types.DataType;
import org.jspecify.annotations.Nullable;

/**
 * Computes a {@link ElementStatistic} over the rows of a group, and skips null ones as Spark's own
 * do.
 */
public final class TensorAggregate extends TypedImperativeAggregate<ElementStatistic>
    implements CaseClass, Serializable {
  @Serial private static final long serialVersionUID = 1;

  private final Expression child;
  private final Statistic statistic;
  private final TensorSpec spec;
  private final int mutableOffset;
  private final int inputOffset;

  public TensorAggregate(
      Expression child, Statistic statistic, TensorSpec spec, int mutableOffset, int inputOffset) {
    this.child = child;
    this.statistic = statistic;
    this.spec = spec;
    this.mutableOffset = mutableOffset;
    this.inputOffset = inputOffset;
  }

  TensorSpec spec() {
    return spec;
  }

  @Override
  public String prettyName() {
    return "tensor_agg_" + statistic.name().toLowerCase(Locale.ROOT);
  }

  @Override
  public DataType dataType() {
    return TensorFields.type(spec.kind());
  }

  @Override
  public boolean nullable() {
    return true;
  }

  @Override
  public ElementStatistic createAggregationBuffer() {
    return new ElementStatistic(statistic);
  }

  @Override
  public ElementStatistic update(ElementStatistic buffer, InternalRow row) {
    return child.eval(row) instanceof byte[] cell
        ? named(() -> buffer.add(Cells.decode(cell)))
        : buffer;
  }

  @Override
  public ElementStatistic merge(ElementStatistic buffer, ElementStatistic other) {
    return named(() -> buffer.merge(other));
  }

  private ElementStatistic named(Supplier<ElementStatistic> step) {
    try {
      return step.get();
    } catch (TensorException e) {
      throw new TensorException(prettyName() + ": " + e.getMessage(), e);
    }
  }

  @Override
  public @Nullable Object eval(ElementStatistic buffer) {
    TensorView result = buffer.result();
    return result == null ? null : Cells.encode(result);
  }

  @Override
  public byte[] serialize(ElementStatistic buffer) {
    return buffer.toBytes();
  }

  @Override
  public ElementStatistic deserialize(byte[] bytes) {
    return ElementStatistic.fromBytes(statistic, bytes);
  }

  @Override
  public int mutableAggBufferOffset() {
    return mutableOffset;
  }

  @Override
  public int inputAggBufferOffset() {
    return inputOffset;
  }

  @Override
  public ImperativeAggregate withNewMutableAggBufferOffset(int offset) {
    return new TensorAggregate(child, statistic, spec, offset, inputOffset);
  }

  @Override
  public ImperativeAggregate withNewInputAggBufferOffset(int offset) {
    return new TensorAggregate(child, statistic, spec, mutableOffset, offset);
  }

  @Override
  public scala.collection.immutable.List<Expression> children() {
    return Scala.seq(List.of(child));
  }

  @SuppressWarnings("MissingOverride") // This overrides in Scala 2.12, and the next one in 2.13.
  public Expression withNewChildrenInternal(scala.collection.IndexedSeq<Expression> others) {
    return new TensorAggregate(others.head(), statistic, spec, mutableOffset, inputOffset);
  }

  @SuppressWarnings("MissingOverride")
  public Expression withNewChildrenInternal(
      scala.collection.immutable.IndexedSeq<Expression> others) {
    return withNewChildrenInternal((scala.collection.IndexedSeq<Expression>) others);
  }

  @Override
  public List<Object> constructorArguments() {
    return List.of(child, statistic, spec, mutableOffset, inputOffset);
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof TensorAggregate that
        && constructorArguments().equals(that.constructorArguments());
  }

  @Override
  public int hashCode() {
    return Objects.hash(child, prettyName());
  }
}
