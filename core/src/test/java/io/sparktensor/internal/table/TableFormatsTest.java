package io.sparktensor.internal.table;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Snapshot;
import io.sparktensor.Tensor;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.TestFiles;
import io.sparktensor.testing.WrittenTables;
import java.io.File;
import java.io.IOException;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** Which folders are taken for a table, and on which file systems. */
class TableFormatsTest extends LocalSuite {
  private Snapshot open(String name) {
    return open(WrittenTables.foreign(name));
  }

  @Test
  void whatIsNotOneTableIsRefusedByName() throws IOException {
    assertRefused(() -> open("saved"), "splits", "train");
    assertRefused(() -> open("catalog"), "needs [catalogManaged]");
    assertRefused(() -> open("clone"), "s3://other/a.parquet", "clone");
    assertRefused(() -> open("vacuumed"), "gone.parquet", "VACUUM");
    assertRefused(() -> open("absent"), "missing or empty");
    assertRefused(() -> all(open("brotli.parquet")), "BROTLI");
    assertRefused(() -> Snapshot.open(WrittenTables.foreign("types"), 1), "no Delta table");
    String file = "day=1/a-tid-1-.parquet";
    String[][] cases = {
      {"metadata/v1.metadata.json", "", "Iceberg"},
      {".hoodie/hoodie.properties", "", "Hudi"},
      {"_spark_metadata/0", "", "stream"},
      {"_delta_log/0.json", "day=1", "part of the table"},
      {"day=1/_committed_2", "", "a-tid-1-.parquet, from a write that was replaced"},
      {"day=1/_started_1", "", "a-tid-1-.parquet, from a write that was replaced"},
      {"day=1/cut.parquet", "", "does not end as a Parquet file does"},
    };
    for (String[] each : cases) {
      Path table = Files.createTempDirectory(scratch, "table");
      Files.createDirectories(table.resolve(each[0]).getParent());
      Files.writeString(table.resolve(each[0]), "{\"removed\": [\"a-tid-1-.parquet\"]}");
      WrittenTables.copy(WrittenTables.foreign("brotli.parquet"), table.resolve(file));
      assertRefused(() -> Snapshot.open(table.resolve(each[1])), each[2]);
    }
    for (String split : List.of("train", "test")) {
      WrittenTables.copy(
          WrittenTables.foreign("brotli.parquet"),
          scratch.resolve("splits/" + split + "/a.parquet"));
    }
    assertRefused(() -> Snapshot.open(scratch.resolve("splits")), "different splits");
    WrittenTables.copy(
        WrittenTables.foreign("brotli.parquet"), scratch.resolve("hidden/_a.parquet"));
    assertRefused(() -> Snapshot.open(scratch.resolve("hidden")), "only files such as _a.parquet");
  }

  @Test
  void anotherFileSystemIsListedAndRead() throws IOException {
    try (java.nio.file.FileSystem zip =
        FileSystems.newFileSystem(scratch.resolve("a.zip"), Map.of("create", "true"))) {
      WrittenTables.copy(WrittenTables.foreign("checked.parquet"), zip.getPath("/t/n=7/a.parquet"));
      Batch row = Snapshot.open(zip.getPath("/t")).withCache(cache, 1 << 20).get(999);
      assertThat(row.tensor("id")).isEqualTo(longs(999));
      assertThat(row.values("n", Integer.class)).containsExactly(7);
    }
  }

  @Test
  void everyReleasesTablesOpen() {
    for (File release : TestFiles.STORED.toFile().listFiles()) {
      for (String table : List.of("parquet", "delta", "plain")) {
        Batch rows = all(open(release.toPath().resolve(table)));
        assertThat(rows.values("word", String.class)).containsExactly("b", "é", null, "b");
        assertThat(rows.values("r", Tensor.class))
            .containsExactly(longs(1, 2), null, longs(), longs((1L << 53) + 1).reshape(1, 1));
        for (DType dtype : DType.values()) {
          assertThat(rows.tensor(dtype.toString()))
              .as("%s of %s", table, release)
              .isEqualTo(longs(0, 1, 1, 0, 1, 1, 0, 0).reshape(4, 2).cast(dtype));
        }
      }
    }
  }
}
