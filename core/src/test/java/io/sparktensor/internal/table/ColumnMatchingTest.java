package io.sparktensor.internal.table;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Snapshot;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.WrittenTables;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** How a table's columns are found in its files, and which are refused. */
@Tag("line")
class ColumnMatchingTest extends LocalSuite {
  private Snapshot open(String name) {
    return open(WrittenTables.differing(name));
  }

  private static String values(Snapshot data, String column) {
    return all(data.select(column)).values(column, Object.class).toString();
  }

  @Test
  void typesAreWidenedAtAnyDepthAndInEitherOrder() {
    String[][] cases = {
      {"int32 int64", "int64", "-2147483648", "1099511627776"},
      {"uint8 int8", "int16", "255", "-128"},
      {"uint32 int16", "int64", "4294967295", "-1"},
      {"uint8 uint64", "uint64", "255", "18446744073709551615"},
      {"float16 float32", "float32", "0.5", "0.25"},
      {"float32 float64", "float64", "0.5", "0.1"},
      {"int32 float32", "float64", "1.6777217E7", "0.5"},
      {"int64 float64", "float64", "-9.007199254740992E15", "0.1"},
      {"decimals", "Decimal(6, 3, 128)", "123.400", "0.125"},
      {"uint64 decimal", "Decimal(22, 2, 128)", "18446744073709551615.00", "0.25"},
      {
        "times", "Timestamp(MICROSECOND, null)", "2024-01-01T00:00:01", "2024-01-01T00:00:01.000001"
      },
      {"null string", "Utf8", "null", "a"},
      {"null list", "List<item: int64>", "null", "[1]"},
    };
    for (String[] each : cases) {
      for (int first = 0; first < 2; first++) {
        String name = each[0] + (first == 0 ? "" : " reversed");
        StoredTable table = TableFormats.open(new NioFolder(WrittenTables.differing(name)), null);
        assertThat(table.column("x").described()).isEqualTo(each[1]);
        String one = each[2 + first];
        String other = each[3 - first];
        assertThat(values(open(name), "x")).isEqualTo("[%s, %s]", one, other);
        assertThat(values(open(name), "l"))
            .isEqualTo("[[{a=%s}, {a=null}], [{a=%s}, {a=null}]]", one, other);
        assertThat(values(open(name), "m")).isEqualTo("[{k=%s}, {k=%s}]", one, other);
      }
    }
  }

  @Test
  void typesWithNoExactUnionAreRefusedOnlyIfTheyAreAskedFor() {
    for (String name :
        List.of(
            "uint64 int64",
            "decimal float",
            "39 digits",
            "bool int",
            "list int",
            "string binary")) {
      for (Snapshot data : List.of(open(name), open(name + " reversed"))) {
        assertRefused(() -> data.select("x"), "\"x\"", "0.parquet", "1.parquet");
        assertRefused(() -> data.select("l"), "in l[].a,");
        assertRefused(() -> data.select("m"), "in m.value,");
        assertThat(values(data, "id")).isEqualTo("[0, 0]");
      }
    }
    assertRefused(() -> open("uint64 int64").get(0), "is int64 here, and uint64 in 0.parquet");
    for (String name : List.of("rounded", "rounded unsigned")) {
      assertRefused(() -> values(open(name), "x"), "1.parquet", "\"x\"", "2^53");
    }
  }

  @Test
  void structFieldsAreMatchedByNameInAnyCase() {
    assertThat(values(open("structs"), "s"))
        .isEqualTo(
            "[{a=1, b=x, c=null, d=null}, {a=3, b=y, c=[2], d=null}, null, null,"
                + " {a=null, b=null, c=null, d={e=1}}]");
  }

  @Test
  void twoSpellingsInOneFileStayApartInAll() {
    Snapshot data = open("spellings");
    assertThat(data.columns()).containsExactly("id", "a", "s", "A");
    assertThat(values(data, "a")).isEqualTo("[1, null, 2]");
    assertThat(values(data, "A")).isEqualTo("[null, x, y]");
    assertThat(values(data, "s"))
        .isEqualTo("[{id=0, a=1, A=null}, {id=1, a=null, A=x}, {id=2, a=2, A=y}]");
    assertRefused(() -> open("twice").select("a"), "1.parquet", "both \"a\" and \"a\"");
    assertThat(values(open("twice"), "id")).isEqualTo("[0, 1]");
  }

  @Test
  void tensorsAreFoundInAddedFieldsAndBesideNulls() {
    assertThat(values(open("tensors"), "x")).isEqualTo("[null, int8[2] [0, 1]]");
    assertThat(values(open("tensors"), "s"))
        .isEqualTo("[{n=1, t=null}, {n=null, t=int8[2] [0, 1]}]");
  }

  @Test
  void pandasIndexInSomeFilesIsLeftOutUnlessItIsNamed() {
    assertThat(open("indexed").columns()).containsExactly("x");
    assertThat(values(open("indexed"), "__index_level_0__")).isEqualTo("[7, null]");
    assertThat(open("indexed/0.parquet").columns()).containsExactly("x", "__index_level_0__");
  }

  @Test
  void aVariantAtAnyDepthIsRefusedBeforeAnyBlockIsRead() throws IOException {
    for (String name : List.of("variant in Spark", "variant", "unknown")) {
      for (String column : List.of("v", "deep")) {
        assertRefused(() -> open(name).select("id", column), '"' + column + '"', "no form here");
      }
    }
    assertRefused(() -> open("variant").select("deep"), "holds variant");
    assertRefused(() -> open("by id").select("v"), "\"v\"", "holds variant");
    assertThat(cachedBlocks()).isEmpty();
    for (String name : List.of("variant in Spark", "variant", "unknown")) {
      assertThat(values(open(name), "id")).isEqualTo("[0]");
    }
  }

  @Test
  void deltaMapsFieldsAtAnyDepthAndOneThatIsAddedAgainIsNull() {
    for (String name : List.of("by name", "by id")) {
      // Both versions have the same file, names and types, and share the cache.
      Snapshot before = Snapshot.open(WrittenTables.differing(name), 0).withCache(cache, 1 << 20);
      assertThat(values(before, "id")).isEqualTo("[0, 1, 2]");
      assertThat(values(before, "note")).isEqualTo("[old, old, old]");
      assertThat(values(before, "s")).isEqualTo("[{b=a, a=1}, null, {b=b, a=null}]");
      assertThat(values(before, "l"))
          .isEqualTo("[[{p=[1, 2, 3]}, null, {p=[]}, {p=null}], null, []]");
      assertThat(values(before, "m")).isEqualTo("[{k={b=c, a=2}, l=null}, {}, null]");
      Snapshot after = open(name);
      assertThat(values(after, "note")).isEqualTo("[null, null, null]");
      assertThat(values(after, "s")).isEqualTo("[{b=null, a=1}, null, {b=null, a=null}]");
      assertThat(values(after, "l")).isEqualTo("[[{p=null}, null, {p=null}, {p=null}], null, []]");
      assertThat(values(after, "m")).isEqualTo("[{k={b=null, a=2}, l=null}, {}, null]");
    }
  }

  @Test
  void aFileWithNoIdsIsRefusedWhereTheTableMapsByThem() {
    assertRefused(() -> open("no ids").select("id"), "0.parquet", "\"id\"", "has no ids");
    assertRefused(() -> open("no inner ids").select("s"), "0.parquet", "\"s\"", "has no ids");
  }
}
