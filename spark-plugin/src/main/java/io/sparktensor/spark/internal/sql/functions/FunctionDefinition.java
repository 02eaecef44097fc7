package io.sparktensor.spark.internal.sql.functions;

import io.sparktensor.TensorException;
import io.sparktensor.spark.internal.sql.expressions.Argument;
import java.util.List;
import java.util.function.Function;

/**
 * Defines one SQL function, for its registration, {@code DESCRIBE FUNCTION} and the reference page.
 *
 * @param usage such as {@code tensor_sum(t[, axis])}. Brackets mark optional arguments, and {@code
 *     …} any more
 * @param example a call, and after {@code =>} what Spark shows for it
 * @param body runs once, when the query is planned, and returns the expression that runs for each
 *     row
 */
public record FunctionDefinition(
    String usage, String summary, String example, Function<FunctionCall, Argument> body) {
  public String name() {
    return usage.substring(0, usage.indexOf('('));
  }

  /** Plans one call, and refuses arguments that no row could make valid. */
  public Argument plan(List<Argument> arguments) {
    int required = usage.endsWith("()") ? 0 : usage.split("\\[", -1)[0].split(",", -1).length;
    int most =
        usage.contains("…") ? Integer.MAX_VALUE : required == 0 ? 0 : usage.split(",", -1).length;
    if (arguments.size() < required || arguments.size() > most) {
      throw new TensorException(
          "%s was given %d arguments. Call it as %s.".formatted(name(), arguments.size(), usage));
    }
    FunctionCall call = new FunctionCall(this, arguments);
    try {
      return body.apply(call);
    } catch (TensorException e) {
      throw new TensorException(call + ": " + e.getMessage(), e);
    }
  }
}
