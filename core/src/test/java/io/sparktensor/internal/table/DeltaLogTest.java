package io.sparktensor.internal.table;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.Snapshot;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.Python;
import io.sparktensor.testing.TestFiles;
import io.sparktensor.testing.WrittenTables;
import java.io.IOException;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.ZoneId;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The Delta logs of {@code delta_logs.py}, which Python's tests read too. */
class DeltaLogTest extends LocalSuite {
  @TempDir static Path logs;

  @BeforeAll
  static void write() throws Exception {
    Python.run("delta_logs.py", logs);
  }

  private static String column(Snapshot data, String name) {
    return data.get(0, 10, 20, 30, 40).values(name, Object.class).toString();
  }

  @Test
  void eachLogGivesItsRowsOrIsRefused() throws IOException {
    ObjectMapper json = new ObjectMapper();
    JsonNode cases = json.readTree(logs.resolve("cases.json").toFile());
    assertThat(cases.size()).isGreaterThan(20);
    for (String name : (Iterable<String>) cases::fieldNames) {
      Path table = logs.resolve(name);
      JsonNode expected = cases.get(name);
      if (expected.has("words")) {
        assertRefused(() -> open(table), json.treeToValue(expected.get("words"), String[].class));
      } else {
        Snapshot data = open(table);
        assertThat(data.rows() == 0 ? new long[0] : all(data).tensor("id").toLongArray())
            .as(name)
            .isEqualTo(json.treeToValue(expected.get("ids"), long[].class));
      }
    }
  }

  @Test
  void partitionTimesAreInUtcOrTheGivenZone() {
    String zoned = "2024-07-01T12:00:00.000001Z, 2024-07-01T06:30:00Z";
    Snapshot utc = open(logs.resolve("partitions"));
    assertThat(column(utc, "at"))
        .isEqualTo("[2024-07-01T12:00:00Z, %s, 2024-03-10T02:30:00Z, 2024-11-03T01:30:00Z]", zoned);
    assertThat(column(utc, "number")).isEqualTo("[Infinity, -Infinity, NaN, 0.1, null]");
    // They share a cache.
    Snapshot west = utc.withPartitionTimeZone(ZoneId.of("America/New_York"));
    assertThat(column(west, "at"))
        .isEqualTo("[2024-07-01T16:00:00Z, %s, 2024-03-10T07:30:00Z, 2024-11-03T05:30:00Z]", zoned);
    assertThat(column(west, "local"))
        .isEqualTo(
            "[2024-07-01T12:00:00.500, 2024-07-01T12:00, 2024-07-01T00:00, 1969-12-31T23:59:59.999999, null]");
    Snapshot snapshot = open(TestFiles.IDS);
    assertRefused(() -> snapshot.withPartitionTimeZone(ZoneId.of("UTC")), "Delta table", "Remove");
  }

  @Test
  void aWrongPartitionValueIsRefusedOnlyIfItsColumnIsRead() {
    Snapshot data = open(logs.resolve("wrong values"));
    assertRefused(() -> all(data.select("n")), "\"n\"", "300");
    assertRefused(() -> all(data.select("at")), "\"at\"", "noon");
    assertRefused(() -> all(data.select("ok")), "\"ok\"", "maybe");
    assertThat(all(data.select("id")).rows()).isEqualTo(10);
  }

  @Test
  void aLogOnAnotherFileSystemCannotNameThisMachinesFiles() throws IOException {
    try (FileSystem zip =
            FileSystems.newFileSystem(scratch.resolve("a.zip"), Map.of("create", "true"));
        Stream<Path> files = Files.walk(logs.resolve("clone"))) {
      for (Path file : files.filter(Files::isRegularFile).toList()) {
        WrittenTables.copy(file, zip.getPath("/" + logs.relativize(file)));
      }
      assertRefused(() -> Snapshot.open(zip.getPath("/clone")), "another store", "file:///");
      Locations inZip = Locations.of(new NioFolder(zip.getPath("/a/t")), List.of("/a/s/1", "2"));
      assertThat(inZip)
          .isEqualTo(new Locations(new NioFolder(zip.getPath("/a")), List.of("s/1", "t/2")));
    }
    NioFolder mounted = new NioFolder(Path.of("/dbfs/t"));
    assertThat(Locations.of(mounted, List.of("dbfs:/s/1")).names()).containsExactly("s/1");
    assertRefused(() -> Locations.of(mounted, List.of("file:/data/1")), "another store");
  }
}
