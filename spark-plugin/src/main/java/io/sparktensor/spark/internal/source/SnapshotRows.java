package io.sparktensor.spark.internal.source;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockFile;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.snapshot.Manifest;
import io.sparktensor.spark.internal.source.values.SparkColumns;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.util.Iterator;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** Some columns of a snapshot's blocks, as Spark's rows. It holds one block at a time. */
public final class SnapshotRows implements Iterator<InternalRow> {
  private static final int MOST_READS = 20;

  private final Path folder;
  private final Configuration conf;
  private final Iterator<Manifest.BlockEntry> blocks;
  private final SparkColumns columns;
  private final BlockSchema schema;
  private byte[] file = {};
  private @Nullable Block block;
  private int row;

  public SnapshotRows(
      Path folder, Configuration conf, StructType wanted, Iterator<Manifest.BlockEntry> blocks) {
    this.folder = folder;
    this.conf = conf;
    this.blocks = blocks;
    // The zone is only a timestamp's label.
    this.columns = new SparkColumns(wanted, "UTC");
    this.schema = new BlockSchema(columns, List.of());
  }

  /** The manifest has the checksums, so a local snapshot gets none of Hadoop's beside its files. */
  public static FileSystem systemOf(Path path, Configuration conf) throws IOException {
    FileSystem system = path.getFileSystem(conf);
    return system instanceof LocalFileSystem local ? local.getRaw() : system;
  }

  /** Returns null if the folder has no manifest. */
  public static byte @Nullable [] manifestIn(Path folder, Configuration conf) throws IOException {
    for (int attempt = 1; ; attempt++) {
      try (InputStream in = systemOf(folder, conf).open(new Path(folder, Manifest.FILE))) {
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

  @Override
  public boolean hasNext() {
    return (block != null && row < block.rows()) || blocks.hasNext();
  }

  @Override
  public InternalRow next() {
    if (block == null || row == block.rows()) {
      block = read(blocks.next());
      row = 0;
    }
    @Nullable Object[] values = new Object[columns.columns().size()];
    for (int i = 0; i < values.length; i++) {
      values[i] = columns.internal(block, i, row);
    }
    row++;
    return new GenericInternalRow(values);
  }

  private Block read(Manifest.BlockEntry listed) {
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
