package io.sparktensor.internal.block;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.memory.Mappings;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;
import java.util.zip.CRC32C;
import org.jspecify.annotations.Nullable;

/**
 * Carries an exchange's blocks on one machine. A sender appends them to a file for each bucket, and
 * a receiver maps its files and views the blocks in place. Each block lies there as {@link
 * BlockBytes}, after its length and its checksum.
 */
public final class BucketFiles implements AutoCloseable {
  private static final int PREFIX = 2 * Integer.BYTES;

  private final BlockSchema schema;
  private final @Nullable LinkedFiles links;
  private final long mappingBytes;
  private final List<ByteBuffer> mappings = new ArrayList<>();
  private final List<Block> blocks = new ArrayList<>();

  /** Starts a receiver. It takes the files that the senders have left tensors in, if any. */
  public BucketFiles(BlockSchema schema, @Nullable LinkedFiles links) {
    this(schema, links, Shapes.MAX_BYTES);
  }

  public BucketFiles(BlockSchema schema, @Nullable LinkedFiles links, long mappingBytes) {
    this.schema = schema;
    this.links = links;
    this.mappingBytes = mappingBytes;
  }

  /** Writes all blocks, and returns the size of each bucket's file. An empty bucket has no file. */
  public static long[] write(
      PullIterator<BlockPartitioner.BucketBlock> input, int buckets, IntFunction<Path> fileOf) {
    long[] sizes = new long[buckets];
    Map<Integer, FileChannel> files = new HashMap<>();
    try {
      for (BlockPartitioner.BucketBlock next = input.next(); next != null; next = input.next()) {
        Path path = fileOf.apply(next.bucket());
        try {
          FileChannel file = files.get(next.bucket());
          if (file == null) {
            file = FileChannel.open(path, StandardOpenOption.CREATE_NEW, StandardOpenOption.WRITE);
            files.put(next.bucket(), file);
          }
          sizes[next.bucket()] += append(next.block(), file);
        } catch (IOException e) {
          throw new TensorException(
              "Cannot write the shuffle's file %s: %s. It needs room for all rows: free the disk, or point spark.local.dir at a larger one."
                  .formatted(path, e),
              e);
        } finally {
          next.block().release();
        }
      }
    } finally {
      Failures.closeAll(files.values());
    }
    return sizes;
  }

  private static long append(Block block, FileChannel file) throws IOException {
    List<ByteBuffer> pieces = new ArrayList<>(BlockBytes.pieces(block));
    int length = pieces.stream().mapToInt(ByteBuffer::remaining).sum();
    pieces.add(0, TensorView.wrap(new byte[PREFIX]).putInt(length).putInt(checksum(pieces)).flip());
    ByteBuffer[] all = pieces.toArray(ByteBuffer[]::new);
    long size = (long) PREFIX + length;
    for (long left = size; left > 0; ) {
      left -= file.write(all);
    }
    return size;
  }

  private static int checksum(List<ByteBuffer> pieces) {
    CRC32C checksum = new CRC32C();
    pieces.forEach(piece -> checksum.update(piece.duplicate()));
    return (int) checksum.getValue();
  }

  /** Maps a file that was written with {@code size} bytes, and checks its blocks. */
  public void add(Path path, long size) {
    try (FileChannel file = FileChannel.open(path)) {
      boolean sound = file.size() == size;
      for (long at = 0; sound && at < size; ) {
        ByteBuffer mapped =
            file.map(FileChannel.MapMode.READ_ONLY, at, Math.min(size - at, mappingBytes));
        mappings.add(mapped);
        int used = addBlocks(mapped.order(ByteOrder.LITTLE_ENDIAN));
        sound = used > 0;
        at += used;
      }
      if (!sound) {
        throw new IOException("it does not hold what was written");
      }
    } catch (IOException e) {
      throw new TensorException(
          "Cannot read the shuffle's file %s: %s. Check the disk, and run the job again."
              .formatted(path, e),
          e);
    }
  }

  /** Adds blocks up to the first that is cut off or damaged, and returns where that one starts. */
  private int addBlocks(ByteBuffer mapped) {
    int at = 0;
    while (mapped.limit() - at > PREFIX) {
      int length = mapped.getInt(at);
      if (length <= 0 || length > mapped.limit() - at - PREFIX) {
        break;
      }
      ByteBuffer bytes = mapped.slice(at + PREFIX, length);
      if (checksum(List.of(bytes)) != mapped.getInt(at + Integer.BYTES)) {
        break;
      }
      blocks.add(BlockBytes.decode(schema, bytes, List.of(), links));
      at += PREFIX + length;
    }
    return at;
  }

  /** Returns the blocks of all files, which last until close. */
  public List<Block> blocks() {
    return blocks;
  }

  /** Unmaps the files, and leaves them for another attempt. Nothing may be reading them. */
  @Override
  public void close() {
    blocks.clear();
    mappings.forEach(Mappings::unmap);
    mappings.clear();
  }
}
