package io.sparktensor.internal.block;

import com.google.flatbuffers.FlatBufferBuilder;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.arrow.flatbuf.MessageHeader;
import org.apache.arrow.flatbuf.RecordBatch;
import org.apache.arrow.vector.ipc.WriteChannel;
import org.apache.arrow.vector.ipc.message.ArrowBlock;
import org.apache.arrow.vector.ipc.message.ArrowBuffer;
import org.apache.arrow.vector.ipc.message.ArrowFieldNode;
import org.apache.arrow.vector.ipc.message.ArrowFooter;
import org.apache.arrow.vector.ipc.message.FBSerializables;
import org.apache.arrow.vector.ipc.message.IpcOption;
import org.apache.arrow.vector.ipc.message.MessageSerializer;
import org.apache.arrow.vector.types.pojo.Schema;

/**
 * The bytes before and after the buffers in an Arrow IPC file of one record batch. Arrow's own
 * writer would need the whole batch in memory.
 */
record BlockFraming(ByteBuffer head, ByteBuffer tail) {
  private static final byte[] MAGIC = "ARROW1".getBytes(StandardCharsets.US_ASCII);

  /** The head's size depends on the schema alone, so that room can be left for it. */
  static BlockFraming of(
      Schema schema,
      int rows,
      List<ArrowFieldNode> nodes,
      List<ArrowBuffer> buffers,
      long bodyBytes)
      throws IOException {
    FlatBufferBuilder builder = new FlatBufferBuilder().forceDefaults(true);
    RecordBatch.startNodesVector(builder, nodes.size());
    int nodeVector = FBSerializables.writeAllStructsToVector(builder, nodes);
    RecordBatch.startBuffersVector(builder, buffers.size());
    int bufferVector = FBSerializables.writeAllStructsToVector(builder, buffers);
    RecordBatch.startRecordBatch(builder);
    RecordBatch.addLength(builder, rows);
    RecordBatch.addNodes(builder, nodeVector);
    RecordBatch.addBuffers(builder, bufferVector);
    ByteBuffer message =
        MessageSerializer.serializeMessage(
            builder,
            MessageHeader.RecordBatch,
            RecordBatch.endRecordBatch(builder),
            bodyBytes,
            IpcOption.DEFAULT);

    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    WriteChannel out = new WriteChannel(Channels.newChannel(bytes));
    out.write(MAGIC);
    out.align();
    MessageSerializer.serialize(out, schema);
    int start = bytes.size();
    MessageSerializer.writeMessageBuffer(out, message.remaining(), message, IpcOption.DEFAULT);
    byte[] head = bytes.toByteArray();

    bytes.reset();
    out.writeIntLittleEndian(MessageSerializer.IPC_CONTINUATION_TOKEN);
    out.writeIntLittleEndian(0);
    ArrowBlock batch = new ArrowBlock(start, head.length - start, bodyBytes);
    out.writeIntLittleEndian(
        (int) out.write(new ArrowFooter(schema, List.of(), List.of(batch)), false));
    out.write(MAGIC);
    return new BlockFraming(ByteBuffer.wrap(head), ByteBuffer.wrap(bytes.toByteArray()));
  }
}
