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
    assertRefused(() -> values(open("t"), "w"), "2.parquet", "\"w\" is spelt \"W\"");
    put("other", "t/3.parquet");
    assertRefused(() -> open("t"), "3.parquet", "not one table");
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
