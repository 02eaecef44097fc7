package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.spark.TorchLoader;
import io.sparktensor.spark.TorchWorker;
import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.Serializable;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** Spools that leave tensors in their Parquet files, against those that copy Spark's rows. */
class LinkedSpoolTest extends SparkSuite {
  private static final int ROWS = 900;
  private static final String CELL = "tensor(sequence(id, id + 499))";

  private record Pass(List<String> batches, String state) implements Serializable {}

  @AfterEach
  void noLinkIsLeft() {
    eventually(() -> WorkersTest.spoolFiles().isEmpty());
  }

  /** Writes three files, each with several row groups of several pages. */
  private String write(String name, String cell, Map<String, String> options) {
    String path = scratch.resolve(name).toString();
    spark()
        .range(0, ROWS, 1, 3)
        .selectExpr("id", cell + " AS x", "string(id) AS word")
        .write()
        .option("compression", "none")
        .option("parquet.enable.dictionary", false)
        .option("parquet.block.size", 1 << 19)
        .option("parquet.page.row.count.limit", 40)
        .options(options)
        .parquet(path);
    return path;
  }

  private static File[] files(String path) {
    return new File(path).listFiles((folder, name) -> name.startsWith("part"));
  }

  private static int linked(String path) throws IOException {
    int count = 0;
    for (File file : files(path)) {
      count += (Integer) Files.getAttribute(file.toPath(), "unix:nlink") > 1 ? 1 : 0;
    }
    return count;
  }

  private TorchLoader loader(String path) {
    return TorchLoader.of(spark().read().parquet(path)).batchSize(70);
  }

  private static Pass pass(TorchWorker worker) {
    List<String> batches = new ArrayList<>();
    worker
        .epoch(1)
        .forEach(
            batch ->
                batches.add(
                    Arrays.toString(batch.get("id").toLongArray())
                        + Arrays.hashCode(batch.get("x").toLongArray())));
    return new Pass(batches, worker.state().toString());
  }

  private List<Pass> copied(TorchLoader loader) {
    spark().conf().set("spark.tensor.directScan", false);
    try {
      return loader.mapWorkers(LinkedSpoolTest::pass);
    } finally {
      spark().conf().unset("spark.tensor.directScan");
    }
  }

  private void assertAsCopied(TorchLoader loader, String path, int links) {
    List<Pass> passes =
        loader.mapWorkers(
            worker -> {
              assertThat(linked(path)).isEqualTo(links);
              return pass(worker);
            });
    assertThat(passes).isEqualTo(copied(loader));
  }

  @Test
  void theBatchesAndStatesAreThoseOfACopy() {
    String path = write("plain", CELL, Map.of());
    TorchLoader loader = loader(path);
    assertAsCopied(loader, path, 3);
    assertAsCopied(
        loader.shuffle(1).key("id").transform((row, random) -> Map.of("x", row.tensor("x").add(1))),
        path,
        3);
    assertAsCopied(loader.shuffle(1).workers(3), path, 3);
    assertAsCopied(loader.shuffleBuffer(1, 50_000), path, 0);
    String second = write("second", CELL, Map.of("parquet.writer.version", "v2"));
    assertAsCopied(loader(second).shuffle(1), second, 3);
  }

  @Test
  void rowsThatCannotStayInTheirFilesAreCopiedAmongThoseThatCan() {
    String nulls = write("nulls", "if(id IN (0, 450, 899), NULL, %s)".formatted(CELL), Map.of());
    assertAsCopied(loader(nulls).fill("x", -1).shuffle(1).workers(2), nulls, 3);

    String shapes = write("shapes", "tensor(sequence(id, id + if(id = 450, 498, 499)))", Map.of());
    assertRefused(
        () -> loader(shapes).batchSize(ROWS).mapWorkers(LinkedSpoolTest::pass), "int64[499]");

    String unchecked =
        write("unchecked", CELL, Map.of("parquet.page.write-checksum.enabled", "false"));
    assertAsCopied(loader(unchecked), unchecked, 3);

    String named = write("named", CELL, Map.of());
    assertThat(files(named)[1].renameTo(new File(named, "part-1.parquet"))).isTrue();
    assertAsCopied(loader(named).shuffle(1), named, 2);
    assertAsCopied(loader(named).workers(2), named, 2);

    String zipped = write("zipped", CELL, Map.of("compression", "snappy"));
    assertAsCopied(loader(zipped), zipped, 0);
  }

  @Test
  void aDeletedTableKeepsItsRowsInTheSpool() {
    String path = write("plain", CELL, Map.of());
    TorchLoader loader = loader(path).shuffle(1);
    List<Pass> expected = copied(loader);
    List<Pass> passes =
        loader.mapWorkers(
            worker -> {
              assertThat(files(path)).hasSize(3).allMatch(File::delete);
              return pass(worker);
            });
    assertThat(passes).isEqualTo(expected);
  }

  private static void damage(File file) throws IOException {
    long modified = file.lastModified();
    try (RandomAccessFile bytes = new RandomAccessFile(file, "rw")) {
      bytes.seek(100_000);
      bytes.writeLong(-1);
    }
    assertThat(file.setLastModified(modified + 1000)).isTrue();
  }

  @Test
  void aFileThatIsChangedInPlaceIsRefused() {
    String path = write("plain", CELL, Map.of());
    TorchLoader loader = loader(path);
    assertRefused(
        () ->
            loader.mapWorkers(
                worker -> {
                  damage(files(path)[0]);
                  return pass(worker);
                }),
        "was changed in place");
    assertRefused(() -> loader.mapWorkers(LinkedSpoolTest::pass), "does not match its checksum");
  }
}
