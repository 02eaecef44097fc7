package io.sparktensor.internal.snapshot;

import static io.sparktensor.testing.TestFiles.IDS;
import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Snapshot;
import io.sparktensor.Tensor;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.TestFiles;
import java.io.File;
import java.io.IOException;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Reads rows of the golden snapshots, whole and damaged. */
@Tag("line")
class SnapshotReadingTest extends LocalSuite {
  @Test
  void everyTypeOfColumnOpens() {
    Snapshot data = Snapshot.open(TestFiles.SNAPSHOTS.resolve("1/types"));
    Batch rows = data.get(3, 1, 0);
    for (DType dtype : DType.values()) {
      assertThat(rows.tensor(dtype.toString()))
          .isEqualTo(longs(0, 0, 1, 0, 0, 1).reshape(3, 2).cast(dtype));
    }
    assertThat(data.specs().get("gaps")).hasToString("fixed float32[2]");
    assertThat(rows.values("ranks", Tensor.class))
        .containsExactly(longs(7).reshape(1, 1), null, longs(1, 2));
    Batch third = data.get(2);
    assertThat(
            Stream.of("word", "flag", "price", "day", "time", "parts", "entries")
                .map(name -> String.valueOf(third.values(name, Object.class).get(0))))
        .containsExactly(
            "null",
            "true",
            "-0.50",
            "2024-03-02",
            "2024-01-01T00:00:01Z",
            "{a=2, b=[x, null]}",
            "{k=false}");
    assertThat(third.tensor("vector")).isEqualTo(Tensor.of(new double[] {1, 1}, 1, 2));
    assertThat(third.tensor("nested")).isEqualTo(longs(2, 1, 2, 3).reshape(1, 2, 2));
    assertRefused(() -> rows.tensor("nested"), "\"nested\"", "null");
  }

  @Test
  void rowsComeInTheOrderAskedForInEveryVersion() {
    long[] rows = new Random(0).longs(300, 0, 101).toArray();
    for (File version : TestFiles.SNAPSHOTS.toFile().listFiles()) {
      assertThat(Snapshot.open(version.toPath().resolve("ids")).get(rows).tensor("id"))
          .isEqualTo(longs(rows));
    }
  }

  @Test
  void aSnapshotOnAnotherFileSystemIsRead() throws IOException {
    try (java.nio.file.FileSystem zip =
        FileSystems.newFileSystem(scratch.resolve("a.zip"), Map.of("create", "true"))) {
      TestFiles.copyIds(zip.getPath("/ids"));
      Snapshot zipped = Snapshot.open(zip.getPath("/ids")).withCache(cache, 1 << 20);
      assertThat(zipped.get(100, 0).tensor("id")).isEqualTo(longs(100, 0));
    }
  }

  @Test
  void aBlockWithOtherRowsThanItsManifestSaysIsNamed() throws IOException {
    ObjectMapper json = new ObjectMapper();
    ObjectNode manifest = (ObjectNode) json.readTree(IDS.resolve("snapshot.json").toFile());
    ObjectNode block = (ObjectNode) manifest.path("blocks").get(0);
    String file = block.path("file").asText();
    int rows = block.path("rows").intValue();
    Files.createDirectories(scratch.resolve(file).getParent());
    Files.copy(IDS.resolve(file), scratch.resolve(file));
    for (int listed : List.of(rows - 1, rows + 1)) {
      block.put("rows", listed);
      json.writeValue(scratch.resolve("snapshot.json").toFile(), manifest);
      assertRefused(() -> open(scratch).get(0), file, rows + " rows", "says " + listed);
    }
  }

  @Test
  void aManifestThatCannotBeReadIsRefused() throws IOException {
    Path manifest = scratch.resolve("snapshot.json");
    Files.writeString(manifest, "{\"version\": 2}");
    assertRefused(() -> Snapshot.open(scratch), "version 2", "Upgrade");
    String whole = Files.readString(IDS.resolve("snapshot.json"));
    Files.writeString(manifest, whole.substring(0, whole.length() / 2));
    assertRefused(() -> Snapshot.open(scratch), "snapshot.json", "damaged");
    Files.writeString(manifest, whole.replace("_blocks/", "../"));
    assertRefused(() -> Snapshot.open(scratch), "snapshot.json", "valid file");
  }
}
