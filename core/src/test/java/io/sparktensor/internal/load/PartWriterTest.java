package io.sparktensor.internal.load;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static java.util.Objects.requireNonNull;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.snapshot.Manifest;
import io.sparktensor.internal.snapshot.PartWriter;
import java.io.ByteArrayOutputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** One task's blocks of a snapshot. Their column {@code x} has rows of 1, 1 and 2 bytes. */
class PartWriterTest {
  private final BlockSchema schema = new BlockSchema(FakeCluster.CODEC, List.of());
  private final Block block =
      requireNonNull(FakeCluster.blocks(List.of(1L, 24L, 2L), 0, schema, new LoadOptions()).next());

  @TempDir Path folder;

  private Manifest write(String kind, String signature, PartWriter.Creator creator)
      throws IOException {
    List<Manifest.ColumnEntry> columns =
        List.of(
            new Manifest.ColumnEntry("key", "number", "int64[]"),
            new Manifest.ColumnEntry("x", kind, signature));
    PartWriter writer = new PartWriter(new Manifest(columns, "{}", List.of(), false), "a", creator);
    writer.write(block);
    return writer.part();
  }

  @Test
  void aLocalFileHasTheBytesAndTheChecksumOfAStream() throws IOException {
    ByteArrayOutputStream stream = new ByteArrayOutputStream();
    Path local = folder.resolve("block");
    assertThat(write("ragged", "uint8[?]", file -> new FileOutputStream(local.toFile())).blocks())
        .isEqualTo(write("ragged", "uint8[?]", file -> stream).blocks());
    assertThat(local).hasBinaryContent(stream.toByteArray());
  }

  @Test
  void aRowThatBreaksTheSpecIsRefusedWhereverItIs() {
    PartWriter.Creator nowhere = file -> new ByteArrayOutputStream();
    assertRefused(() -> write("ragged", "int8[?]", nowhere), "row 0", "uint8[1]");
    assertRefused(() -> write("ragged", "uint8[1]", nowhere), "row 2", "uint8[2]");
    assertRefused(() -> write("fixed", "?[...]", nowhere), "row 2", "uint8[2]");
  }
}
