package io.sparktensor.internal.parquet;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.internal.formats.ChannelBytes;
import io.sparktensor.internal.formats.FileBytes;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.testing.TestFiles;
import io.sparktensor.testing.WrittenTables;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.apache.parquet.format.ColumnMetaData;
import org.apache.parquet.format.RowGroup;
import org.apache.parquet.format.Util;
import org.apache.parquet.hadoop.metadata.CompressionCodecName;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Our parser of footers, with the library's as the oracle. */
@Tag("line")
class FooterTest {
  private static byte[] footerOf(Path path) throws IOException {
    byte[] file = Files.readAllBytes(path);
    int end = file.length - 8;
    return Arrays.copyOfRange(file, end - TensorView.wrap(file).getInt(end), end);
  }

  private static Footer read(Path path, FileSchema.Shared schemas) throws IOException {
    try (FileBytes file = new ChannelBytes(path)) {
      return Footer.read(file, schemas, true);
    }
  }

  @Test
  void theChunksOfSparksAndArrowsFilesAreWhereTheLibraryFindsThem() throws IOException {
    for (Path folder : List.of(WrittenTables.foreign("types"), TestFiles.STORED)) {
      List<Path> paths;
      try (Stream<Path> all = Files.walk(folder)) {
        paths = all.filter(path -> path.toString().endsWith(".parquet")).toList();
      }
      assertThat(paths).isNotEmpty();
      for (Path path : paths) {
        List<RowGroup> expected =
            Util.readFileMetaData(new ByteArrayInputStream(footerOf(path))).getRow_groups();
        assertThat(read(path, new FileSchema.Shared()).groups())
            .zipSatisfy(
                expected,
                (ours, theirs) -> {
                  assertThat((long) ours.rows()).isEqualTo(theirs.getNum_rows());
                  assertThat(ours.chunks())
                      .isEqualTo(
                          theirs.getColumns().stream().map(c -> chunk(c.getMeta_data())).toList());
                });
      }
    }
  }

  private static ColumnChunk chunk(ColumnMetaData stored) {
    long dictionary = stored.getDictionary_page_offset();
    long data = stored.getData_page_offset();
    return new ColumnChunk(
        dictionary > 0 && dictionary < data ? dictionary : data,
        stored.getTotal_compressed_size(),
        stored.getTotal_uncompressed_size(),
        stored.getNum_values(),
        CompressionCodecName.fromParquet(stored.getCodec()));
  }

  @Test
  void filesThatAgreeShareOneSchema() throws IOException {
    FileSchema.Shared schemas = new FileSchema.Shared();
    FileSchema first = read(WrittenTables.small("0"), schemas).schema();
    assertThat(read(WrittenTables.small("1"), schemas).schema()).isSameAs(first);
    assertThat(read(WrittenTables.small("other"), schemas).schema()).isNotSameAs(first);
    // The same column, with class names in its notes.
    assertThat(read(WrittenTables.small("ants"), schemas).schema()).isNotSameAs(first);
  }

  @Test
  void aDamagedFooterIsRefusedAndNeverOverrun() throws IOException {
    byte[] good = footerOf(WrittenTables.small("ids"));
    for (int length = 0; length < good.length; length++) {
      FooterParser cut = new FooterParser(good, 0, length, Long.MAX_VALUE);
      assertRefused(() -> cut.parse(new FileSchema.Shared(), 0), "cannot be parsed");
    }
    // Structs inside structs, and a list that claims two billion of them.
    byte[] deep = new byte[100_000];
    Arrays.fill(deep, (byte) 0x1c);
    for (byte[] bad : List.of(deep, new byte[] {0x49, -4, -1, -1, -1, -1, 7, 0})) {
      FooterParser parser = new FooterParser(bad, 0, bad.length, Long.MAX_VALUE);
      assertRefused(() -> parser.parse(new FileSchema.Shared(), 0), "cannot be parsed");
    }
  }
}
