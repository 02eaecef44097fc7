package io.sparktensor.spark.internal.source;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockFile;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.snapshot.Manifest;
import io.sparktensor.spark.internal.session.HadoopBytes;
import io.sparktensor.spark.internal.source.values.BlockRows;
import io.sparktensor.spark.internal.source.values.SparkColumns;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.util.Iterator;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import scala.collection.JavaConverters;

/** Reads the manifest and the blocks of a snapshot on a Hadoop file system. */
public final class SnapshotRows implements PullIterator<Block> {
  private static final int MOST_READS = 20;

  private final Path folder;
  private final Configuration conf;
  private final Iterator<Manifest.BlockEntry> blocks;
  private final BlockSchema schema;
  private byte[] file = {};

  private SnapshotRows(
      Path folder, Configuration conf, StructType wanted, Iterator<Manifest.BlockEntry> blocks) {
    this.folder = folder;
    this.conf = conf;
    this.blocks = blocks;
    // The zone only labels timestamps, and changes no value.
    this.schema = new BlockSchema(new SparkColumns(wanted, "UTC"), List.of());
  }

  /** Returns some columns of the blocks as rows. A row is valid until the next is read. */
  @SuppressWarnings("deprecation") // Scala 2.12 has no scala.jdk.
  public static Iterator<InternalRow> rows(
      Path folder, Configuration conf, StructType wanted, Iterator<Manifest.BlockEntry> blocks) {
    return JavaConverters.asJavaIterator(
        new BlockRows(
            new SnapshotRows(folder, conf, wanted, blocks),
            wanted,
            IntStream.range(0, wanted.size()).toArray(),
            count -> {}));
  }

  /** Returns null if the folder has no manifest. */
  public static byte @Nullable [] manifestIn(Path folder, Configuration conf) throws IOException {
    for (int attempt = 1; ; attempt++) {
      try (InputStream in =
          HadoopBytes.rawSystem(folder, conf).open(new Path(folder, Manifest.FILE))) {
        return in.readAllBytes();
      } catch (FileNotFoundException e) {
        return null;
      } catch (IOException e) {
        // S3A refuses to read an object that was replaced since it was opened.
        if (attempt == MOST_READS
            || !e.getClass().getSimpleName().equals("RemoteFileChangedException")) {
          throw e;
        }
      }
    }
  }

  /** Returns false also for a folder that its user may only write to. */
  public static boolean hasManifest(Path folder, Configuration conf) {
    try {
      return folder.getFileSystem(conf).exists(new Path(folder, Manifest.FILE));
    } catch (IOException e) {
      return false;
    }
  }

  public static StructType schemaOf(Manifest manifest) {
    return (StructType) DataType.fromJson(manifest.sparkSchema());
  }

  /** Returns a block that is valid until the next call. */
  @Override
  public @Nullable Block next() {
    if (!blocks.hasNext()) {
      return null;
    }
    Manifest.BlockEntry listed = blocks.next();
    Path path = new Path(folder, listed.file());
    // One byte more shows a file that has grown.
    file = file.length > listed.bytes() ? file : new byte[listed.bytes() + 1];
    try (InputStream in = path.getFileSystem(conf).open(path)) {
      ByteBuffer contents = ByteBuffer.wrap(file, 0, in.readNBytes(file, 0, listed.bytes() + 1));
      listed.check(folder.toString(), contents);
      return new BlockFile(contents).view(schema, null);
    } catch (FileNotFoundException e) {
      throw listed.missing(folder.toString());
    } catch (IOException e) {
      throw ReadErrors.inFile(path, e);
    }
  }
}
