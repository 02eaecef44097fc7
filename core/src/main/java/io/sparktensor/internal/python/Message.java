package io.sparktensor.internal.python;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.DType;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.List;

/** What Python's {@code _wire.py} frames: a JSON header, and the buffers whose sizes it lists. */
public record Message(ObjectNode header, List<byte[]> buffers) {
  static final ObjectMapper JSON = new ObjectMapper();

  public static Message empty() {
    return new Message(JSON.createObjectNode(), new ArrayList<>());
  }

  /** Throws an {@link EOFException} if the other side has ended. */
  public static Message read(InputStream in) throws IOException {
    int length = TensorView.wrap(bytes(in, Integer.BYTES)).getInt();
    ObjectNode header = JSON.readValue(bytes(in, length), ObjectNode.class);
    List<byte[]> buffers = new ArrayList<>();
    for (JsonNode size : header.path("sizes")) {
      buffers.add(bytes(in, size.longValue()));
    }
    return new Message(header, buffers);
  }

  public void write(OutputStream out) throws IOException {
    ArrayNode sizes = header.putArray("sizes");
    buffers.forEach(buffer -> sizes.add(buffer.length));
    byte[] json = JSON.writeValueAsBytes(header);
    out.write(TensorView.wrap(new byte[Integer.BYTES]).putInt(json.length).array());
    out.write(json);
    for (byte[] buffer : buffers) {
      out.write(buffer);
    }
    out.flush();
  }

  private static byte[] bytes(InputStream in, long size) throws IOException {
    if (size < 0 || size > Shapes.MAX_BYTES) {
      throw new IOException("a column of " + size + " bytes is over the limit");
    }
    byte[] bytes = TensorView.allocate(DType.UINT8, (int) size).buffer().array();
    if (in.readNBytes(bytes, 0, bytes.length) < size) {
      throw new EOFException();
    }
    return bytes;
  }
}
