package io.sparktensor.testing;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.DType;
import io.sparktensor.Tensor;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** The checked-in files that the tests of several modules, and Python's tests, read. */
public final class TestFiles {
  public static final Path ROOT = Path.of(System.getProperty("root"));

  /** Snapshots, orders and states, in a folder for each version of the format. */
  public static final Path SNAPSHOTS = ROOT.resolve("integration-tests/src/test/snapshots");

  /** A snapshot of the ids 0 to 100, in 12 blocks. */
  public static final Path IDS = SNAPSHOTS.resolve("1/ids");

  /** Tables, pipelines, models and states, in a folder for each release that wrote them. */
  public static final Path STORED = ROOT.resolve("integration-tests/src/test/stored");

  /** Files that other libraries wrote. Their values are in {@code expected.json}. */
  public static final Path FIXTURES = ROOT.resolve("integration-tests/src/test/resources/fixtures");

  private TestFiles() {}

  /** Copies {@link #IDS}, and returns the first block of the copy. */
  public static Path copyIds(Path target) throws IOException {
    try (Stream<Path> walk = Files.walk(IDS)) {
      List<Path> files = walk.sorted().toList();
      for (Path file : files) {
        Files.copy(file, target.resolve(IDS.relativize(file).toString()));
      }
      return target.resolve(IDS.relativize(files.get(3)).toString());
    }
  }

  /** Returns a row of {@code expected.json}, which is a scalar or has a shape and values. */
  public static Tensor listedTensor(DType dtype, JsonNode row) {
    if (!row.isObject()) {
      return Tensor.scalar(dtype, row.numberValue());
    }
    JsonNode values = row.get("values");
    ByteBuffer bytes = ByteBuffer.allocate(values.size() * dtype.bytes());
    values.forEach(
        each ->
            Tensor.scalar(dtype, each.isBoolean() ? (Number) each.asInt() : each.numberValue())
                .copyTo(bytes));
    JsonNode shape = row.get("shape");
    return Tensor.fromBytes(dtype, bytes.array())
        .reshape(IntStream.range(0, shape.size()).map(axis -> shape.get(axis).asInt()).toArray());
  }
}
