package io.sparktensor.spark.internal.source;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.formats.CanonicalColumn;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.schema.SparkArrow;
import io.sparktensor.udt.internal.TensorFields;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.channels.Channels;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.VectorUnloader;
import org.apache.arrow.vector.ipc.ArrowStreamWriter;
import org.apache.arrow.vector.ipc.WriteChannel;
import org.apache.arrow.vector.ipc.message.ArrowBlock;
import org.apache.arrow.vector.ipc.message.ArrowFieldNode;
import org.apache.arrow.vector.ipc.message.ArrowFooter;
import org.apache.arrow.vector.ipc.message.ArrowRecordBatch;
import org.apache.arrow.vector.ipc.message.IpcOption;
import org.apache.arrow.vector.ipc.message.MessageSerializer;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.execution.arrow.ArrowWriter;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Writes an Arrow IPC file. Tensors go in as buffers, since Spark 3.5's Arrow has no float16
 * vector.
 */
final class IpcSink implements Sink {
  private static final long BATCH_BYTES = 16 << 20;
  private static final int BATCH_ROWS = 1 << 16;
  private static final byte[] MAGIC = "ARROW1".getBytes(StandardCharsets.US_ASCII);

  private final BufferAllocator allocator = new RootAllocator();
  private final Schema schema;
  private final @Nullable CanonicalColumn[] tensors;
  private VectorSchemaRoot others;
  private ArrowWriter otherWriter;
  private long emptyBytes;
  private final WriteChannel out;
  private final List<ArrowBlock> blocks = new ArrayList<>();
  private int rows;
  private long tensorBytes;

  IpcSink(ReadErrors.Work<OutputStream> create, StructType table, SparkArrow arrow)
      throws IOException {
    schema = arrow.canonicalSchema(table);
    tensors =
        Arrays.stream(table.fields())
            .map(TensorFields::spec)
            .map(spec -> spec == null ? null : new CanonicalColumn(spec))
            .toArray(CanonicalColumn[]::new);
    out = new WriteChannel(Channels.newChannel(create.run()));
    out.write(MAGIC);
    out.align();
    MessageSerializer.serialize(out, schema);
    others =
        VectorSchemaRoot.create(
            new Schema(
                IntStream.range(0, tensors.length)
                    .filter(i -> tensors[i] == null)
                    .mapToObj(schema.getFields()::get)
                    .toList()),
            allocator);
    otherWriter = ArrowWriter.create(others);
    emptyBytes = allocator.getAllocatedMemory();
  }

  @Override
  public void write(@Nullable Object[] row) throws IOException {
    List<@Nullable Object> plain = new ArrayList<>();
    for (int i = 0; i < row.length; i++) {
      CanonicalColumn column = tensors[i];
      if (column == null) {
        plain.add(row[i]);
      } else {
        tensorBytes += column.add((TensorView) row[i]);
      }
    }
    otherWriter.write(new GenericInternalRow(plain.toArray()));
    rows++;
    if (rows == BATCH_ROWS
        || tensorBytes + allocator.getAllocatedMemory() - emptyBytes >= BATCH_BYTES) {
      flush();
    }
  }

  private void flush() throws IOException {
    otherWriter.finish();
    List<ArrowFieldNode> nodes = new ArrayList<>();
    List<ArrowBuf> buffers = new ArrayList<>();
    List<AutoCloseable> owned = new ArrayList<>();
    try {
      Iterator<FieldVector> vectors = others.getFieldVectors().iterator();
      for (CanonicalColumn column : tensors) {
        if (column == null) {
          ArrowRecordBatch part =
              new VectorUnloader(VectorSchemaRoot.of(vectors.next())).getRecordBatch();
          owned.add(part);
          nodes.addAll(part.getNodes());
          buffers.addAll(part.getBuffers());
          continue;
        }
        for (byte[] bytes : column.drain(nodes)) {
          ArrowBuf buffer = allocator.buffer(bytes.length);
          owned.add(buffer);
          buffer.writeBytes(bytes);
          buffers.add(buffer);
        }
      }
      try (ArrowRecordBatch batch = new ArrowRecordBatch(rows, nodes, buffers)) {
        blocks.add(MessageSerializer.serialize(out, batch));
      }
    } finally {
      Failures.closeAll(owned);
    }
    // New vectors, so that the allocator counts one batch alone.
    others.close();
    others = VectorSchemaRoot.create(others.getSchema(), allocator);
    otherWriter = ArrowWriter.create(others);
    emptyBytes = allocator.getAllocatedMemory();
    rows = 0;
    tensorBytes = 0;
  }

  @Override
  public void close() throws IOException {
    try {
      if (rows > 0) {
        flush();
      }
      ArrowStreamWriter.writeEndOfStream(out, IpcOption.DEFAULT);
      out.writeIntLittleEndian((int) out.write(new ArrowFooter(schema, List.of(), blocks), false));
      out.write(MAGIC);
    } finally {
      Failures.closeAll(List.of(out, others, allocator));
    }
  }
}
