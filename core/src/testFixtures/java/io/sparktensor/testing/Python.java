package io.sparktensor.testing;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;

/** Runs the scripts in which NumPy, PyArrow and Pillow are the oracles. */
public final class Python {
  private Python() {}

  /** Runs a script from {@code src/test/python}, of this module or else of one below it. */
  public static String run(String script, Object... arguments) throws Exception {
    Path python = TestFiles.ROOT.resolve(".venv/bin/python");
    assertThat(python).as("The Python environment, which bin/test makes").exists();
    Path file =
        Stream.of(Path.of(""), TestFiles.ROOT.resolve("torch"), TestFiles.ROOT.resolve("core"))
            .map(module -> module.resolve("src/test/python/" + script))
            .filter(Files::exists)
            .findFirst()
            .orElseThrow(() -> new AssertionError("There is no script " + script));
    List<String> command =
        new ArrayList<>(List.of(python.toString(), "-W", "ignore", file.toString()));
    Arrays.stream(arguments).map(Object::toString).forEach(command::add);
    return output(command);
  }

  public static String output(List<String> command) throws Exception {
    Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
    String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    assertThat(process.waitFor()).as(output).isZero();
    return output;
  }
}
