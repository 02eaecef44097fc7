package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Shuffled snapshots that gather tensors from their Parquet files, against those that copy them.
 */
class LinkedShuffleTest extends SparkSuite {
  /** Writes three files, each with several row groups of several pages. */
  private List<File> table(String cell) {
    spark()
        .range(0, 1800, 1, 3)
        .selectExpr("id", cell + " AS x", "string(id) AS word")
        .write()
        .option("compression", "none")
        .option("parquet.enable.dictionary", false)
        .option("parquet.block.size", 1 << 17)
        .option("parquet.page.row.count.limit", 40)
        .parquet(scratch.resolve("table").toString());
    return Stream.of(scratch.resolve("table").toFile().listFiles())
        .filter(file -> file.getName().startsWith("part"))
        .sorted()
        .toList();
  }

  /** Returns a digest of each block's bytes, in their order. */
  private List<Integer> shuffled() throws IOException {
    Path snapshot = scratch.resolve(UUID.randomUUID().toString());
    spark()
        .read()
        .parquet(scratch.resolve("table").toString())
        .write()
        .format("tensor")
        .option("format", "snapshot")
        .option("shuffleSeed", 1)
        .option("blockBytes", 100_000)
        .save(snapshot.toString());
    List<Integer> digests = new ArrayList<>();
    try (Stream<Path> all = Files.walk(snapshot)) {
      for (Path block : all.filter(each -> each.toString().endsWith(".arrow")).sorted().toList()) {
        digests.add(Arrays.hashCode(Files.readAllBytes(block)));
      }
    }
    return digests;
  }

  private static Object attribute(File file, String name) {
    try {
      return Files.getAttribute(file.toPath(), "unix:" + name);
    } catch (IOException e) {
      throw new AssertionError(e);
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      value = {
        "tensor(sequence(id, id + 24)); false",
        "tensor(sequence(id, id + 24)); true",
        "tensor(sequence(id, id + 199)); false",
        "if(id IN (0, 900), NULL, tensor(sequence(id, id + 24))); false"
      })
  void theBlocksAreThoseOfACopy(String cell, boolean oneMayChange) throws IOException {
    List<File> files = table(cell);
    if (oneMayChange) {
      assertThat(files.get(1).renameTo(new File(files.get(1).getParent(), "part-1.parquet")))
          .isTrue();
    }
    File last = files.get(2);
    // A link changes this time, and nothing else in a shuffle does.
    Object changed = attribute(last, "ctime");
    List<Integer> copied;
    spark().conf().set("spark.tensor.directScan", false);
    try {
      copied = shuffled();
    } finally {
      spark().conf().unset("spark.tensor.directScan");
    }
    assertThat(attribute(last, "ctime")).isEqualTo(changed);
    assertThat(shuffled()).hasSizeGreaterThan(3).isEqualTo(copied);
    assertThat(attribute(last, "ctime")).isNotEqualTo(changed);
    assertThat(attribute(last, "nlink")).isEqualTo(1);
  }

  @Test
  void aDamagedPageIsRefusedAndLeavesNoLink() throws IOException {
    List<File> files = table("tensor(sequence(id, id + 199))");
    try (RandomAccessFile bytes = new RandomAccessFile(files.get(1), "rw")) {
      bytes.seek(50_000);
      bytes.writeLong(-1);
    }
    assertThatThrownBy(this::shuffled).hasStackTraceContaining("checksum");
    eventually(() -> files.stream().allMatch(file -> attribute(file, "nlink").equals(1)));
  }
}
