package io.sparktensor.testing;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.Batch;
import io.sparktensor.Snapshot;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;

/** Tables that PyArrow and Hugging Face write, once for each JVM. Tests only read them. */
public final class WrittenTables {
  /** The tables of {@link #foreign} that open whole. {@code NAME.json} has each one's values. */
  public static final List<String> READABLE =
      List.of(
          "types", "writers", "saved/train", "widened", "merged", "mapped by name", "mapped by id");

  private static final Map<String, Path> FOLDERS = new HashMap<>();

  private WrittenTables() {}

  /** Returns a table with many types, encodings or faults, from {@code write_tables.py}. */
  public static Path foreign(String name) {
    return writtenBy("write_tables.py").resolve(name);
  }

  /** Returns a Parquet file of a few columns, from {@code table_files.py}. */
  public static Path small(String name) {
    return writtenBy("table_files.py").resolve(name + ".parquet");
  }

  /** Returns a table whose files differ in their columns, from {@code differing_tables.py}. */
  public static Path differing(String name) {
    return writtenBy("differing_tables.py").resolve(name);
  }

  /** Asserts that each of {@link #READABLE} has the values that were written. */
  public static void assertValues(Path cache) throws IOException {
    for (String name : READABLE) {
      JsonNode expected = new ObjectMapper().readTree(foreign(name + ".json").toFile());
      Batch rows = LocalSuite.all(Snapshot.open(foreign(name)).withCache(cache, 1 << 20));
      assertThat(expected.fieldNames()).toIterable().containsExactlyElementsOf(rows.columnNames());
      for (String column : rows.columnNames()) {
        assertThat(rows.values(column, Object.class))
            .as("%s of %s", column, name)
            .map(value -> value instanceof byte[] raw ? HexFormat.of().formatHex(raw) : "" + value)
            .containsExactly(new ObjectMapper().treeToValue(expected.get(column), String[].class));
      }
    }
  }

  /** Copies a file, and makes the folders above the target. */
  public static Path copy(Path file, Path target) throws IOException {
    Files.createDirectories(target.getParent());
    return Files.write(target, Files.readAllBytes(file));
  }

  private static synchronized Path writtenBy(String script) {
    return FOLDERS.computeIfAbsent(script, WrittenTables::write);
  }

  private static Path write(String script) {
    try {
      Path folder = Files.createTempDirectory(Path.of(System.getProperty("target")), "tables");
      Python.run(script, folder);
      return folder;
    } catch (Exception e) {
      throw new AssertionError("Cannot run " + script, e);
    }
  }
}
