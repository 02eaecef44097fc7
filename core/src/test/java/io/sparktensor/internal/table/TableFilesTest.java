package io.sparktensor.internal.table;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Batch;
import io.sparktensor.Snapshot;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.WrittenTables;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.util.List;
import java.util.Map;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

/** Which files a path stands for, and which columns they give. */
class TableFilesTest extends LocalSuite {
  /** Copies a file that was written. One that is named by a number has that as its one x. */
  private Path put(Object source, String name) throws IOException {
    return WrittenTables.copy(WrittenTables.small(source.toString()), scratch.resolve(name));
  }

  private Snapshot open(String name) {
    return Snapshot.open(scratch.resolve(name)).withCache(cache, 1 << 25);
  }

  private List<Object> values(Snapshot data, String column) {
    long[] rows = LongStream.range(0, data.rows()).toArray();
    return data.withCache(cache, 1 << 25).get(rows).values(column, Object.class);
  }

  @Test
  void splitsAreRefusedAndChosenByAGlobOrAList() throws IOException {
    Path test = put(0, "t/test-00000-of-00001.parquet");
    Path first = put(1, "t/train-00000-of-00002.parquet");
    Path second = put(2, "t/train-00001-of-00002.parquet");
    assertRefused(() -> open("t"), "[test, train]", "glob", "t/*train*");
    Snapshot listed = Snapshot.open(List.of(second, first));
    for (Snapshot data : List.of(open("t/*train*"), open("?/train-0000[01]-*"), listed)) {
      assertThat(values(data, "x")).containsExactly(1L, 2L);
    }
    assertThat(values(open("t/{test,valid}-*"), "x")).containsExactly(0L);
    Files.delete(test);
    put(1, "t/train-00000-of-00001.parquet");
    assertRefused(() -> open("t"), "\"train\" in 1 and in 2 shards");
    for (String name : List.of("u/my_train.pq", "u/my_val.pq", "v/k=0/train.pq", "v/k=1/test.pq")) {
      put(1, name);
    }
    assertRefused(() -> open("u"), "[train, val]");
    assertThat(values(open("v"), "k")).containsExactly(0, 1);
    assertRefused(() -> Snapshot.open(List.of()), "empty");
    assertRefused(() -> Snapshot.open(List.of(first, first)), "twice");
    assertRefused(() -> Snapshot.open(List.of(first, scratch.resolve("u"))), "is no file");
  }

  @Test
  void aGlobGoesThroughFoldersAndANameThatExistsIsLiteral() throws IOException {
    List<String> names = List.of("r1/a", "r[1]/a", "r[1]/b", "t/2023/day=1/a", "t/2024/day=2/a");
    for (String name : names) {
      put(names.indexOf(name), name + ".parquet");
    }
    put(0, "t/_temporary/day=3/a.parquet");
    Map.of(
            "r[1]", "[1, 2]",
            "r[1]/a.parquet", "[1]",
            "r[1]/b*", "[2]",
            "r[0-9]", "[0]",
            "r[!2]/*", "[0]",
            "t/*", "[3, 4]",
            "t/**/*.parquet", "[3, 4]",
            "t/*/day=2", "[4]")
        .forEach((path, xs) -> assertThat(values(open(path), "x")).as(path).hasToString(xs));
    assertThat(values(open("t/*/day=2"), "day")).containsExactly(2);
    assertRefused(() -> open("t/*.csv"), "matches no Parquet file");
    for (String name : List.of("a.parquet", "Xy/a.parquet", "_delta_log/0.json")) {
      put(0, "all/t/" + name);
    }
    for (String path : List.of("all/t/*.parquet", "all/*", "all/**/a.parquet", "all/t/Xy")) {
      assertRefused(() -> open(path), "part of the table");
    }
  }

  @Test
  void aCopyBesideItsFileIsRefused() throws IOException {
    put(1, "t/a.parquet");
    Files.writeString(scratch.resolve("t/a.parquet.md5"), "0123");
    for (String suffix : List.of(".9fA3b2C1", "_.gstmp", "._COPYING_", ".1", ".bak", "~")) {
      Path copy = put(1, "t/a.parquet" + suffix);
      assertRefused(() -> open("t"), "a.parquet" + suffix, "copy");
      assertThat(open("t/*.parquet").rows()).isEqualTo(1);
      Files.delete(copy);
    }
    for (String name : List.of("a (1)", "a copy", "a - Copy (2)")) {
      Path copy = put(1, "t/" + name + ".parquet");
      assertRefused(() -> open("t"), name, "copy of a.parquet");
      Files.delete(copy);
    }
    put(1, "some/train-00002-of-00003.parquet");
    assertRefused(() -> open("some"), "1 of the 3 shards");
    assertThat(open("some/*-of-*").rows()).isEqualTo(1);
    Files.write(scratch.resolve("t/b.parquet.9fA3b2C1"), new byte[99]);
    assertRefused(() -> open("t"), "b.parquet.9fA3b2C1", "unfinished");
  }

  @Test
  void aColumnThatSomeFilesLackIsNullInThem() throws IOException {
    for (int wide = 0; wide < 2; wide++) {
      put("wide", "t/" + wide + ".parquet");
      put(1, "t/" + (1 - wide) + ".parquet");
      Batch rows = open("t").get(wide, 1 - wide);
      assertThat(rows.columnNames()).containsExactly("x", "w", "image");
      assertThat(rows.values("w", Object.class)).containsExactly(0.5, null);
      assertThat(rows.values("image", Object.class)).hasToString("[uint8[2] [1, 1], null]");
    }
    put("upper", "t/2.parquet");
    assertThat(values(open("t"), "w")).containsExactly(null, 0.5, 0.5);
    put("other", "t/3.parquet");
    assertRefused(() -> open("t"), "3.parquet", "not one table");
  }

  @Test
  void aFileOfNoBytesIsSkippedUnlessItIsADownload() throws IOException {
    Path full = put(1, "t/0.parquet");
    String identity = identity(new NioFolder(scratch.resolve("t")));
    Path empty = Files.createFile(scratch.resolve("t/a.parquet"));
    assertThat(identity(new NioFolder(scratch.resolve("t")))).isEqualTo(identity);
    assertThat(Snapshot.open(List.of(full, empty)).rows()).isEqualTo(1);
    assertRefused(() -> Snapshot.open(List.of(empty)), "a.parquet", "no bytes");
    assertRefused(() -> open("t/a.parquet"), "a.parquet", "missing or empty");
    Files.writeString(scratch.resolve("t/a.parquet.part"), "PAR1");
    for (String path : List.of("t", "t/*.parquet")) {
      assertRefused(() -> open(path), "a.parquet.part", "unfinished");
    }
    put(1, "u/train-00000-of-00002.parquet");
    Files.createFile(scratch.resolve("u/train-00001-of-00002.parquet"));
    assertRefused(() -> open("u"), "train-00001-of-00002.parquet", "no bytes");
  }

  private static String identity(Folder folder) {
    return TableFormats.open(folder, null).summary().identity();
  }

  @Test
  void plainSubfoldersAreRead() throws IOException {
    put(1, "t/2023/a.parquet");
    put(2, "t/2024/01/a.parquet");
    put("wide", "t/2024/02/a.parquet");
    assertThat(values(open("t"), "x")).containsExactly(1L, 2L, 9L);
    put(1, "u/run_1/day=1/a.parquet");
    put(2, "u/run_2/day=2/07/a.parquet");
    assertThat(values(open("u"), "day")).containsExactly(1, 2);
    put(1, "v/set=a/1/train.parquet");
    put(2, "v/set=b/1/test.parquet");
    assertThat(open("v").rows()).isEqualTo(2);
    for (String name :
        List.of("2024/Jan", "2024-march", "0b5f3c1e-5c1d-4b7e-9a55-7f1d2c3b4a59", "5c1d4b7e9a55")) {
      put(1, "w/raw/" + name + "/a.parquet");
    }
    assertThat(open("w").rows()).isEqualTo(4);
  }

  @Test
  void subfoldersThatAreNotOneTableAreRefused() throws IOException {
    String[][] cases = {
      {"2024/Train/a", "2024/extra/a", "1", "different splits"},
      {"1/test-0", "2/train-0", "1", "different splits"},
      {"all", "parts/1/a", "1", "its subfolder"},
      {"v1/a", "v2/a", "1", "versions"},
      {"data/a", "data_old/a", "1", "copies"},
      {"clean/a", "raw/a", "1", "different names"},
      {"2024/01/a", "2024/01_fixed/a", "1", "different names"},
      {"2024/mart/a", "2024/t/a", "1", "different names"},
      {"table1/2024/a", "table2/2024/a", "wide", "[image, w]"},
    };
    for (int i = 0; i < cases.length; i++) {
      String[] each = cases[i];
      String table = "t" + i;
      put(0, table + "/" + each[0] + ".parquet");
      put(each[2], table + "/" + each[1] + ".parquet");
      assertRefused(() -> open(table), each[0], each[1], each[3], "glob");
      assertThat(open(table + "/*").rows()).isEqualTo(2);
    }
    put(0, "u/1/day=1/a.parquet");
    put(1, "u/2/a.parquet");
    assertRefused(() -> open("u"), "1/day=1/a.parquet", "2/a.parquet", "no partitions");
  }

  @Test
  void aFoldersTimeIsInUtcOrInTheGivenZone() throws IOException {
    for (String month : List.of("01", "07")) {
      WrittenTables.copy(
          WrittenTables.differing("zoned/0.parquet"),
          scratch.resolve("t/t=2024-" + month + "-01 10%3A00%3A00/a.parquet"));
    }
    assertThat(values(open("t"), "t")).hasToString("[2024-01-01T10:00:00Z, 2024-07-01T10:00:00Z]");
    ZoneId paris = ZoneId.of("Europe/Paris");
    assertThat(values(open("t").withPartitionTimeZone(paris), "t"))
        .hasToString("[2024-01-01T09:00:00Z, 2024-07-01T08:00:00Z]");
    Folder folder = new NioFolder(scratch.resolve("t"));
    assertThat(identity(folder))
        .isEqualTo(identity(ZonedFolder.of(folder, ZoneId.of("UTC"))))
        .isNotEqualTo(identity(ZonedFolder.of(folder, paris)));
  }

  @Test
  void partitionFoldersThatDifferNeverMerge() throws IOException {
    for (String name : List.of("a/k=007", "a/k=07", "a/k=7", "b/k=1.1", "b/k=1.10", "c/k=01")) {
      put(0, name + "/a.parquet");
    }
    assertThat(values(open("a"), "k")).containsExactly("007", "07", "7");
    assertThat(values(open("b"), "k")).containsExactly("1.1", "1.10");
    assertThat(values(open("c"), "k")).containsExactly(1);
    put(1, "d/k=10%3A00/a.parquet");
    assertThat(values(open("d"), "k")).containsExactly("10:00");
    put(2, "d/k=10:00/a.parquet");
    assertRefused(() -> open("d"), "k=10%3A00 and k=10:00");
    assertThat(values(open("d/k=10%3A00"), "x")).containsExactly(1L);
  }

  /** The files hold k and t too, and so declare their types. */
  @Test
  void aNewFolderMovesNoGroupToAnotherPart() throws IOException {
    Map<String, String> spellings =
        Map.of(
            "a", "a=%02d",
            "b", "b=%d.25",
            "c", "c=2024-01-%02d",
            "k", "k=%d",
            "t", "t=2024-01-01 10%%3A00%%3A%02d.5");
    for (Map.Entry<String, String> each : spellings.entrySet()) {
      String name = each.getKey();
      for (int n = 1; n <= 12; n++) {
        put("stale", name + "/" + each.getValue().formatted(n) + "/a.parquet");
      }
      List<Long> before = sizes(open(name).split(new double[] {0.2, 0.2, 0.3, 0.3}, 1, name));
      put("stale", name + "/" + name + "=unknown/a.parquet");
      List<Snapshot> parts = open(name).split(new double[] {0.2, 0.2, 0.3, 0.3}, 1, name);
      assertThat(parts.stream().map(part -> values(part, name)))
          .map(texts -> texts.stream().filter(text -> !text.equals("unknown")).count())
          .as(name)
          .isEqualTo(before);
    }
  }

  private static List<Long> sizes(List<Snapshot> parts) {
    return parts.stream().map(Snapshot::rows).toList();
  }

  @Test
  void aPartitionsValueComesBeforeTheFiles() throws IOException {
    put("stale", "t/k=1/word=01/flag=true/t=2024-01-01 10%3A00%3A00/n=no/a.parquet");
    Snapshot data = open("t");
    assertThat(data.columns().stream().map(column -> values(data, column).get(0)))
        .containsExactly(1L, "01", true, LocalDateTime.of(2024, 1, 1, 10, 0), "no");
  }

  @Test
  void classNamesAreReadAndMustAgree() throws IOException {
    put("cats", "t/a.parquet");
    put("ants", "t/b.parquet");
    assertThat(open("t").classes())
        .hasToString("{x=[ant, bee], label=[cat, dog], tags=[cat, dog]}");
    put("dogs", "t/c.parquet");
    assertRefused(() -> open("t").get(0), "[cat, dog] in a.parquet", "[dog, cat] in c.parquet");
    assertThat(open("t").select("x").classes()).isEqualTo(Map.of("x", List.of("ant", "bee")));
  }

  @Test
  void aFileThatIsRewrittenWithItsOldSizeAndTimeGivesItsNewRows() throws IOException {
    Files.setLastModifiedTime(put("before", "t/a.parquet"), FileTime.fromMillis(0));
    assertThat(open("t").get(15_000).values("x", Long.class)).containsExactly(15_000L);
    Files.setLastModifiedTime(put("after", "t/a.parquet"), FileTime.fromMillis(0));
    assertThat(open("t").get(15_000).values("x", Long.class)).containsExactly(7L);
  }
}
