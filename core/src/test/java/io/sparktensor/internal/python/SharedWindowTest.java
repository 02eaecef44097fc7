package io.sparktensor.internal.python;

import static java.util.Objects.requireNonNull;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.ClosedChannelException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SharedWindowTest {
  private static Path linkTo(Path file, String contents) throws IOException {
    return Files.createSymbolicLink(Path.of(file + ".link"), Files.writeString(file, contents));
  }

  @Test
  void aLinkToAnotherFileIsNotOpened(@TempDir Path folder) throws IOException {
    assertThat(SharedWindow.open(folder.resolve("absent"), "token")).isNull();
    assertThat(SharedWindow.open(linkTo(folder.resolve("other"), "token..."), "token")).isNull();
    assertThat(SharedWindow.open(linkTo(folder.resolve("token"), "other..."), "token")).isNull();
  }

  @Test
  void copiesStopAtItsEndAndFailOnceItIsClosed(@TempDir Path folder) throws IOException {
    SharedWindow window =
        requireNonNull(SharedWindow.open(linkTo(folder.resolve("token"), "token..."), "token"));
    ByteBuffer from = ByteBuffer.wrap(new byte[] {1, 2, 3, 4, 5});
    byte[] into = new byte[4];
    assertThat(window.put(5, from)).isEqualTo(8);
    assertThat(from.remaining()).isEqualTo(2);
    assertThat(window.get(5, ByteBuffer.wrap(into))).isEqualTo(8);
    assertThat(into).containsExactly(1, 2, 3, 0);

    window.close();
    assertThatThrownBy(() -> window.put(0, from)).isInstanceOf(ClosedChannelException.class);
  }
}
