package io.sparktensor.internal.tensor;

import io.sparktensor.DType;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import java.util.Arrays;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads what {@link TensorSpec#signature} wrote. */
public final class Signatures {
  private static final Pattern SIGNATURE = Pattern.compile("(\\?|\\w+)\\[(\\.\\.\\.|[?\\d,]*)]");

  private Signatures() {}

  public static boolean isSignature(String text) {
    return SIGNATURE.matcher(text).matches();
  }

  /**
   * Returns the spec of a signature, without any part that is malformed or impossible for the kind.
   */
  public static TensorSpec parse(TensorKind kind, String signature) {
    TensorSpec spec = TensorSpec.of(kind);
    Matcher hint = SIGNATURE.matcher(signature);
    if (!hint.matches()) {
      return spec;
    }
    spec = hint.group(1).equals("?") ? spec : spec.withDType(DType.parse(hint.group(1)));
    String dims = hint.group(2);
    // A plain Spark cast turns a ragged column into a fixed one, and may keep its hint.
    if (dims.equals("...") || (kind == TensorKind.FIXED && dims.contains("?"))) {
      return spec;
    }
    return spec.withShape(
        Arrays.stream(dims.split(",", -1))
            .filter(dim -> !dim.isEmpty())
            .mapToInt(dim -> dim.equals("?") ? TensorSpec.ANY : Integer.parseInt(dim))
            .toArray());
  }
}
