package io.sparktensor.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Runs the scripts in which NumPy, PyArrow and Pillow are the oracles. */
final class Python {
  private Python() {}

  static String run(String script, Object... arguments) throws Exception {
    Path python = Path.of(System.getProperty("root"), ".venv/bin/python");
    assertThat(python).as("The Python environment, which bin/test makes").exists();
    List<String> command =
        new ArrayList<>(
            List.of(python.toString(), "-B", "-W", "ignore", "src/test/python/" + script));
    Arrays.stream(arguments).map(Object::toString).forEach(command::add);
    return output(command);
  }

  static String output(List<String> command) throws Exception {
    Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
    String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    assertThat(process.waitFor()).as(output).isZero();
    return output;
  }
}
