package io.sparktensor.internal.python;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.DType;
import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockFile;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.ContiguousBlock;
import io.sparktensor.internal.memory.BufferPool;
import io.sparktensor.internal.tensor.Shapes;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * Sends and receives the blocks of a batch UDF. If the header has "rows" and "columns", the message
 * is a {@link ContiguousBlock}. Otherwise its one buffer is a block file.
 */
public final class BlockMessages {
  private static final int ALIGNMENT = 64;

  private BlockMessages() {}

  public static void send(MessageChannel channel, ObjectNode header, Block block)
      throws IOException {
    ContiguousBlock bare = ContiguousBlock.of(block);
    if (bare == null) {
      channel.send(header, block);
      return;
    }
    ArrayNode columns = header.put("rows", bare.rows()).putArray("columns");
    for (ContiguousBlock.Form form : bare.columns()) {
      ArrayNode shape = columns.addObject().put("dtype", form.dtype().toString()).putArray("shape");
      Arrays.stream(form.shape()).forEach(shape::add);
    }
    channel.send(header, bare.buffers());
  }

  /** Reads the buffers that follow {@code header} into memory from the pool. */
  public static Block receive(
      MessageChannel channel, JsonNode header, BlockSchema schema, BufferPool pool)
      throws IOException {
    long total = 0;
    for (JsonNode size : header.path("sizes")) {
      total = aligned(total) + size.longValue();
    }
    if (total > Shapes.MAX_BYTES) {
      throw Shapes.tooLarge("A result of " + total + " bytes");
    }
    BufferPool.Buffer memory = pool.acquire((int) total);
    List<ByteBuffer> buffers = new ArrayList<>();
    long end = 0;
    for (JsonNode size : header.path("sizes")) {
      buffers.add(memory.bytes().slice((int) aligned(end), size.intValue()));
      end = aligned(end) + size.longValue();
    }
    channel.receiveInto(header, buffers);
    if (!header.has("columns")) {
      return new BlockFile(buffers.get(0)).view(schema, memory);
    }
    List<ContiguousBlock.Form> forms = new ArrayList<>();
    for (JsonNode column : header.path("columns")) {
      int[] shape = new int[column.path("shape").size()];
      Arrays.setAll(shape, axis -> column.path("shape").path(axis).intValue());
      forms.add(new ContiguousBlock.Form(DType.parse(column.path("dtype").asText()), shape));
    }
    return new ContiguousBlock(header.path("rows").intValue(), forms, buffers).view(schema, memory);
  }

  private static long aligned(long position) {
    return (position + ALIGNMENT - 1) & -ALIGNMENT;
  }
}
