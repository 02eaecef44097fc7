package io.sparktensor.internal.python;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.internal.python.MessageChannel.Message;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class MessageChannelTest {
  private static byte[] sent(List<byte[]> buffers) throws IOException {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    MessageChannel.overPipes(InputStream.nullInputStream(), out)
        .send(new Message(MessageChannel.newHeader().put("do", "é"), buffers));
    return out.toByteArray();
  }

  private static Message received(byte[] bytes) throws IOException {
    return MessageChannel.overPipes(
            new ByteArrayInputStream(bytes), OutputStream.nullOutputStream())
        .receive();
  }

  @Test
  void buffersOfAnySizeArriveWholeAndInOrder() throws IOException {
    List<byte[]> buffers =
        Stream.of(0, 3, 65_000, 65_536, 65_537, 1, 3 << 20, 0).map(byte[]::new).toList();
    buffers.forEach(new Random(1)::nextBytes);
    Message message = received(sent(buffers));
    assertThat(message.header().path("do").asText()).isEqualTo("é");
    assertThat(message.buffers()).containsExactlyElementsOf(buffers);
  }

  @Test
  void aMessageThatBreaksOffEndsTheStream() throws IOException {
    byte[] whole = sent(List.of(new byte[5]));
    for (int length = 0; length < whole.length; length++) {
      byte[] part = Arrays.copyOf(whole, length);
      assertThatThrownBy(() -> received(part)).isInstanceOf(EOFException.class);
    }
  }
}
