package io.sparktensor.spark.internal.python;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.DType;
import io.sparktensor.internal.column.PaddedRows;
import io.sparktensor.internal.load.HostBatch;
import io.sparktensor.internal.tensor.Lease;
import io.sparktensor.internal.tensor.View;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/**
 * One connection to Python, as {@code _wire.py} reads it. A message is the length of a JSON header,
 * the header, and the bytes of the arrays that it lists.
 */
final class Wire implements AutoCloseable {
  private static final ObjectMapper JSON = new ObjectMapper();

  /** A channel copies a heap buffer into a direct one of its full size. */
  private static final int HEAP_STEP = 1 << 20;

  private final SocketChannel socket;

  Wire(SocketChannel socket) {
    this.socket = socket;
  }

  JsonNode receive() throws IOException {
    return JSON.readTree(read(View.wrap(read(Integer.BYTES)).getInt()));
  }

  void send(ObjectNode header) throws IOException {
    byte[] json = JSON.writeValueAsBytes(header);
    write(View.wrap(new byte[Integer.BYTES + json.length]).putInt(json.length).put(json).flip());
  }

  void send(HostBatch batch) throws IOException {
    List<View> arrays = new ArrayList<>();
    ObjectNode header =
        JSON.createObjectNode().put("rows", batch.rows()).put("state", batch.state().toString());
    header.set(
        "result",
        JSON.valueToTree(
            HostBatch.transform(batch.result(), "", (name, leaf) -> describe(leaf, arrays))));
    ObjectNode masks = header.putObject("masks");
    batch.masks().forEach((name, mask) -> masks.put(name, add(mask, arrays)));
    ArrayNode listed = header.putArray("arrays");
    for (View array : arrays) {
      ArrayNode shape = listed.addArray().add(array.dtype().toString()).addArray();
      Arrays.stream(array.shape()).forEach(shape::add);
    }
    send(header);
    for (View array : arrays) {
      write(array.bytes());
    }
  }

  /** An array is its position in the message. */
  private static Object describe(Object leaf, List<View> arrays) {
    if (leaf instanceof HostBatch.StagedRagged ragged) {
      return Map.of(
          "ragged",
          List.of(
              add(ragged.values(), arrays),
              add(ragged.offsets(), arrays),
              add(ragged.shapes(), arrays)));
    }
    if (leaf instanceof PaddedRows padded) {
      return Map.of(
          "padded",
          List.of(
              add(padded.values(), arrays),
              add(padded.mask(), arrays),
              add(padded.lengths(), arrays)));
    }
    return add(
        leaf instanceof byte[] bytes
            ? new View(DType.UINT8, new int[] {bytes.length}, View.wrap(bytes), 0, Lease.FOREVER)
            : (View) leaf,
        arrays);
  }

  private static int add(View array, List<View> arrays) {
    arrays.add(array);
    return arrays.size() - 1;
  }

  private void write(ByteBuffer bytes) throws IOException {
    int end = bytes.limit();
    while (bytes.position() < end) {
      socket.write(
          bytes.limit(
              bytes.isDirect()
                  ? end
                  : bytes.position() + Math.min(HEAP_STEP, end - bytes.position())));
    }
  }

  private byte[] read(int length) throws IOException {
    ByteBuffer bytes = ByteBuffer.allocate(length);
    while (bytes.hasRemaining()) {
      if (socket.read(bytes) < 0) {
        throw new EOFException();
      }
    }
    return bytes.array();
  }

  @Override
  public void close() throws IOException {
    socket.close();
  }
}
