package io.sparktensor.internal.parquet;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Snapshot;
import io.sparktensor.Tensor;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.WrittenTables;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Decodes the tables that PyArrow and Hugging Face have written. */
@Tag("line")
class ParquetValuesTest extends LocalSuite {
  private Snapshot open(String name) {
    return open(WrittenTables.foreign(name));
  }

  @Test
  void everyValueIsWhatWasWritten() throws IOException {
    WrittenTables.assertValues(cache);
    assertThat(open("types").specs())
        .hasToString("{x=fixed uint8[2,3], turned=fixed uint8[3,2], ray=ragged int32[?,?]}");
    Batch rows = open("types").get(2, 2);
    assertThat(rows.tensor("bag")).hasToString("int16[2,2] [[0, 1], [0, 1]]");
    assertThat(rows.tensor("half").dtype()).isEqualTo(DType.FLOAT16);
    assertThat(rows.tensor("n").dtype()).isEqualTo(DType.INT32);
    Snapshot empty = open("types/n=0/empty.parquet");
    assertThat(all(empty).columnNames()).containsExactly("other");
  }

  @Test
  void aColumnThatIsLeftOutIsNotRefused() {
    assertThat(all(open("unlike")).values("x", Object.class)).containsExactly(1.0, 1.5);
    assertThat(all(open("unlike").select("y")).values("y", Object.class)).containsExactly(1L, null);
    assertThat(all(open("unlike").select("id")).tensor("id")).isEqualTo(longs(0, 1));
    assertRefused(() -> all(open("odd").select("v")), "\"v\"", "variant");
    assertRefused(() -> all(open("odd").select("at")), "\"at\"", "\"noon\" is no");
    assertRefused(() -> all(open("odd").select("score")), "\"score\"", "a b.parquet", "holds");
    assertRefused(() -> all(open("odd").select("count")), "\"count\"", "int8 cannot hold 200");
    assertThat(all(open("odd").select("id")).rows()).isEqualTo(60);
    assertRefused(() -> all(open("declared.parquet").select("wide")), "\"wide\"", "uint8");
    assertRefused(() -> all(open("declared.parquet").select("jagged")), "not rectangular");
    assertRefused(() -> all(open("declared.parquet").select("holed")), "null inside");
  }

  @Test
  void aChangedPageIsAnErrorAndADamagedCopyIsDecodedAgain() throws IOException {
    Path file =
        WrittenTables.copy(
            WrittenTables.foreign("checked.parquet"), scratch.resolve("t/a.parquet"));
    Snapshot data = Snapshot.open(file).withCache(cache, 1 << 20);
    Tensor ids = all(data.select("id")).tensor("id");
    Path cached = cachedBlocks().get(0);
    flip(cached);
    assertThat(all(data.select("id")).tensor("id")).isEqualTo(ids);

    flip(file);
    // It was decoded once, and is not read again.
    assertThat(all(data.select("id")).tensor("id")).isEqualTo(ids);
    assertRefused(() -> all(data), "Row group 0 of a.parquet", "changed");
    Snapshot anew = Snapshot.open(file).withCache(cache, 1 << 20);
    assertRefused(() -> all(anew), "Row group 0 of a.parquet", "\"id\"", "checksum");
    assertThat(all(anew.select("other")).tensor("other")).isEqualTo(ids);

    // The first page's header, which has no checksum.
    Files.write(file, ByteBuffer.wrap(Files.readAllBytes(file)).put(4, (byte) 0).array());
    assertRefused(() -> all(Snapshot.open(file).withCache(cache, 1 << 20)), "It is damaged");
  }

  private static void flip(Path file) throws IOException {
    byte[] bytes = Files.readAllBytes(file);
    bytes[4000] ^= 1;
    FileTime before = Files.getLastModifiedTime(file);
    Files.write(file, bytes);
    Files.setLastModifiedTime(file, FileTime.from(before.toInstant().plusSeconds(1)));
  }

  @Test
  void aPageOfLargeStringsIsDecoded() {
    Snapshot large = Snapshot.open(WrittenTables.small("large")).withCache(cache, 1 << 25);
    assertThat(all(large).values("text", Object.class))
        .endsWith("8".repeat(50_000), "9".repeat(50_000));
  }
}
