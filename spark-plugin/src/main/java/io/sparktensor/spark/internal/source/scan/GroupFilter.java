package io.sparktensor.spark.internal.source.scan;

import io.sparktensor.spark.internal.compat.Scala;
import java.util.Arrays;
import java.util.function.Function;
import org.apache.parquet.column.statistics.Statistics;
import org.apache.parquet.io.api.Binary;
import org.apache.spark.sql.catalyst.expressions.And;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.BinaryComparison;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.In;
import org.apache.spark.sql.catalyst.expressions.InSet;
import org.apache.spark.sql.catalyst.expressions.IsNotNull;
import org.apache.spark.sql.catalyst.expressions.IsNull;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.Or;
import org.apache.spark.unsafe.types.UTF8String;
import org.jspecify.annotations.Nullable;

/**
 * Tells from a row group's statistics whether any of its rows may pass a filter.
 *
 * <p>Writers leave NaN out of the statistics, and Spark orders it above all numbers. So a float's
 * greatest value never rules out {@code >}, where Spark's own reader would lose those rows.
 *
 * @param statistics gives a column's, or null if there are none to trust
 */
record GroupFilter(Function<String, @Nullable Statistics<?>> statistics, long rows) {
  boolean mayPass(Expression condition) {
    if (condition instanceof And both) {
      return mayPass(both.left()) && mayPass(both.right());
    }
    if (condition instanceof Or either) {
      return mayPass(either.left()) || mayPass(either.right());
    }
    if (condition instanceof IsNotNull test) {
      return nulls(test.child()) != rows;
    }
    if (condition instanceof IsNull test) {
      return nulls(test.child()) != 0;
    }
    if (condition instanceof In test) {
      return Scala.list(test.list()).stream()
          .anyMatch(
              each ->
                  !(each instanceof Literal literal) || mayBe(test.value(), "=", literal.value()));
    }
    if (condition instanceof InSet test) {
      return Scala.list(test.hset().toList()).stream()
          .anyMatch(each -> mayBe(test.child(), "=", each));
    }
    if (condition instanceof BinaryComparison test) {
      if (test.right() instanceof Literal literal) {
        return mayBe(test.left(), test.symbol(), literal.value());
      }
      if (test.left() instanceof Literal literal) {
        String mirrored =
            test.symbol().startsWith("<")
                ? test.symbol().replace('<', '>')
                : test.symbol().replace('>', '<');
        return mayBe(test.right(), mirrored, literal.value());
      }
    }
    return true;
  }

  private @Nullable Statistics<?> of(Expression column) {
    return column instanceof Attribute stored ? statistics.apply(stored.name()) : null;
  }

  /** Returns -1 if that is unknown. */
  private long nulls(Expression column) {
    Statistics<?> known = of(column);
    return known == null || !known.isNumNullsSet() ? -1 : known.getNumNulls();
  }

  private boolean mayBe(Expression column, String operator, @Nullable Object value) {
    Statistics<?> known = of(column);
    if (known == null || !known.hasNonNullValue() || value == null) {
      return true;
    }
    Integer least = compare(known.genericGetMin(), value);
    Integer most = compare(known.genericGetMax(), value);
    if (least == null || most == null) {
      return true;
    }
    boolean mayHaveNaN = value instanceof Float || value instanceof Double;
    return switch (operator) {
      case "=", "<=>" -> least <= 0 && most >= 0;
      case "<" -> least < 0;
      case "<=" -> least <= 0;
      case ">" -> mayHaveNaN || most > 0;
      case ">=" -> mayHaveNaN || most >= 0;
      default -> true;
    };
  }

  /** Returns null if the two have no order that both Spark and Parquet keep to. */
  private static @Nullable Integer compare(Object stored, Object value) {
    if (stored instanceof Binary bytes && value instanceof UTF8String text) {
      return Arrays.compareUnsigned(bytes.getBytes(), text.getBytes());
    }
    if (stored instanceof Boolean flag && value instanceof Boolean other) {
      return flag.compareTo(other);
    }
    if (!(stored instanceof Number left && value instanceof Number right)) {
      return null;
    }
    if (!(value instanceof Float || value instanceof Double)) {
      return Long.compare(left.longValue(), right.longValue());
    }
    // Adding zero makes -0.0 equal to it, as it is in SQL.
    return Double.isNaN(left.doubleValue()) || Double.isNaN(right.doubleValue())
        ? null
        : Double.compare(left.doubleValue() + 0.0, right.doubleValue() + 0.0);
  }
}
