package io.sparktensor.internal.preprocess;

import io.sparktensor.TensorException;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Rewords errors for users of a model. Collation's errors suggest a loader's options, which a
 * fitted step or a network does not have.
 */
public final class PreprocessingErrors {
  /** A message is its problem, in one sentence, and then its remedy. */
  private static final Pattern END_OF_PROBLEM = Pattern.compile("\\. (?=[A-Z])");

  private static final Pattern RAGGED = Pattern.compile("(?i)ragged\\(");
  private static final Pattern FILL = Pattern.compile("(?i)give a fill");

  private PreprocessingErrors() {}

  /** Returns the message without its remedy. */
  public static String problem(TensorException refusal) {
    String message = String.valueOf(refusal.getMessage());
    Matcher end = END_OF_PROBLEM.matcher(message);
    return end.find() ? message.substring(0, end.start() + 1) : message;
  }

  /** Replaces a remedy that only a loader accepts, and returns any other refusal as it is. */
  public static TensorException forModel(TensorException refusal) {
    String problem = problem(refusal);
    String remedy = String.valueOf(refusal.getMessage()).substring(problem.length());
    if (remedy.contains("asFixed")) {
      return new TensorException(problem + " Convert it with Tensors.asFixed.", refusal);
    }
    if (RAGGED.matcher(remedy).find()) {
      return new TensorException(
          problem + " Give every row the shape that the model was made for.", refusal);
    }
    if (FILL.matcher(remedy).find()) {
      return new TensorException(
          problem + " Filter such rows out, or put a TensorImputer first.", refusal);
    }
    return refusal;
  }
}
