package io.sparktensor.spark.internal.source;

import io.sparktensor.TensorException;
import io.sparktensor.internal.formats.FileRange;
import io.sparktensor.internal.snapshot.Manifest;
import io.sparktensor.spark.internal.schema.Schemas;
import java.io.IOException;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * A snapshot, as the one file that Spark lists of it. It gives the schema, and one task reads the
 * rows so only if no rule has made a parallel scan of them.
 */
final class SnapshotDataFile implements DataFile {
  private final Path folder;
  private final Configuration conf;
  private final long size;
  private final Manifest manifest;
  private final StructType schema;

  SnapshotDataFile(Path file, Configuration conf) throws IOException {
    this.folder = file.getParent();
    this.conf = conf;
    byte[] text =
        file.getName().equals(Manifest.FILE) ? SnapshotRows.manifestIn(folder, conf) : null;
    if (text == null) {
      throw new TensorException("It is no snapshot's manifest. Give the snapshot's folder.");
    }
    this.size = text.length;
    this.manifest = Manifest.parse(folder.toString(), text);
    this.schema = SnapshotRows.schemaOf(manifest);
  }

  @Override
  public long size() {
    return size;
  }

  @Override
  public List<String> names() {
    return List.of(schema.fieldNames());
  }

  @Override
  public StructField field(String name) {
    return Schemas.field(schema, name);
  }

  @Override
  public Cursor read(List<String> table, List<StructField> wanted, FileRange split) {
    StructType own =
        new StructType(wanted.stream().map(each -> field(each.name())).toArray(StructField[]::new));
    List<Manifest.BlockEntry> blocks = split.start() == 0 ? manifest.blocks() : List.of();
    SnapshotRows rows = new SnapshotRows(folder, conf, own, blocks.iterator());
    return values -> {
      if (!rows.hasNext()) {
        return false;
      }
      System.arraycopy(((GenericInternalRow) rows.next()).values(), 0, values, 0, values.length);
      return true;
    };
  }

  @Override
  public void close() {}
}
