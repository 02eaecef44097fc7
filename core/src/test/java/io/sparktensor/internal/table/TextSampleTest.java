package io.sparktensor.internal.table;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.testing.WrittenTables;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class TextSampleTest {
  @Test
  void theSampleForTheTextScaleAlsoGivesDecodedSizes(@TempDir Path folder) throws IOException {
    Path file = folder.resolve("a.parquet");
    Files.copy(WrittenTables.small("documents").resolve("00.parquet"), file);
    StoredTable table = TableFormats.open(new NioFolder(folder), null);
    assertThat(table.textScale()).isEqualTo(64);
    Files.delete(file);
    assertThat(table.bytes(0, List.of(table.column("text")))).isBetween(200_000L, 210_000L);
  }
}
