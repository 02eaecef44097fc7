package io.sparktensor.internal.preprocess;

import io.sparktensor.TensorException;
import io.sparktensor.internal.column.BatchColumns;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * A user's Python function, as Python's {@code _serving/_code.py} writes and reads it. It runs only
 * once it has been bound to processes.
 *
 * @param python the version of Python that pickled it
 * @param takes the Arrow schema of its columns in training, in base64; so is {@code gives}
 * @param code its pickle in base64, in pieces that any JSON parser takes
 */
public record PythonFunction(
    String name,
    String format,
    String python,
    Map<String, String> packages,
    String takes,
    String gives,
    List<String> code)
    implements PreprocessingStep {
  public static List<PythonFunction> in(List<PreprocessingStep> steps) {
    return steps.stream()
        .flatMap(step -> step instanceof PythonFunction own ? Stream.of(own) : Stream.empty())
        .toList();
  }

  public static TensorException untrusted(List<PythonFunction> functions) {
    return new TensorException(
        "This model has Python code, %s, which can do anything that you can. If you trust where it came from, give trust_code=True, or --trust-code to the server; in Java, use what trustCode returns."
            .formatted(functions.stream().map(PythonFunction::name).toList()));
  }

  @Override
  public BatchColumns apply(BatchColumns batch) {
    throw new TensorException(
        "The step %s is Python code, which only a loaded model runs. Predict with the whole model."
            .formatted(name));
  }
}
