package io.sparktensor.spark.internal.parquet;

import io.sparktensor.internal.files.Damage;
import java.io.IOException;
import java.nio.ByteBuffer;
import net.jpountz.lz4.LZ4Factory;
import org.apache.hadoop.conf.Configuration;
import org.apache.parquet.bytes.BytesInput;
import org.apache.parquet.compression.CompressionCodecFactory;
import org.apache.parquet.hadoop.metadata.CompressionCodecName;
import org.apache.parquet.hadoop.util.HadoopCodecs;
import org.xerial.snappy.Snappy;

/**
 * Parquet's codecs, with Snappy and LZ4 pages expanded in one call. Spark 3.5's streams for those
 * spin for ever on a page that is shorter than its header says.
 */
public final class BlockCodecs implements CompressionCodecFactory {
  private static final int MOST_EXPANSION = 256;

  private final CompressionCodecFactory others;

  public BlockCodecs(Configuration conf) {
    this.others = HadoopCodecs.newFactory(conf, 0);
  }

  @Override
  public BytesInputCompressor getCompressor(CompressionCodecName codec) {
    return others.getCompressor(codec);
  }

  @Override
  public BytesInputDecompressor getDecompressor(CompressionCodecName codec) {
    if (codec != CompressionCodecName.SNAPPY && codec != CompressionCodecName.LZ4_RAW) {
      return others.getDecompressor(codec);
    }
    return new BytesInputDecompressor() {
      @Override
      public BytesInput decompress(BytesInput page, int size) throws IOException {
        return BytesInput.from(expand(codec, page, size));
      }

      @Override
      public void decompress(ByteBuffer page, int stored, ByteBuffer out, int size)
          throws IOException {
        out.put(expand(codec, BytesInput.from(Pages.take(page, stored)), size));
      }

      @Override
      public void release() {}
    };
  }

  @SuppressWarnings("deprecation") // Its successor is not in Spark 3.5's Parquet.
  private static byte[] expand(CompressionCodecName codec, BytesInput page, int size)
      throws IOException {
    byte[] stored = page.toByteArray();
    String wrong = "a page is not as long as its header says";
    Damage.check(size >= 0 && size / MOST_EXPANSION <= stored.length, wrong);
    byte[] bytes = new byte[size];
    if (size > 0 && codec == CompressionCodecName.SNAPPY) {
      // Snappy's native code trusts the room that it is given.
      Damage.check(Snappy.uncompressedLength(stored) == size, wrong);
      Snappy.uncompress(stored, 0, stored.length, bytes, 0);
    } else if (size > 0) {
      Damage.check(
          LZ4Factory.fastestInstance().safeDecompressor().decompress(stored, bytes) == size, wrong);
    }
    return bytes;
  }

  @Override
  public void release() {
    others.release();
  }
}
