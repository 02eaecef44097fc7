package io.sparktensor.spark.internal.source;

import io.sparktensor.TensorException;
import io.sparktensor.internal.formats.FileRange;
import io.sparktensor.internal.snapshot.Manifest;
import io.sparktensor.spark.internal.schema.Schemas;
import java.io.IOException;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * Reads a snapshot through its manifest, the one file that Spark lists. It always gives the schema.
 * It gives the rows, all in one task, only if {@code SnapshotRule} has not planned a parallel scan.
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
    Iterator<InternalRow> rows = SnapshotRows.rows(folder, conf, own, blocks.iterator());
    return values -> {
      if (!rows.hasNext()) {
        return false;
      }
      InternalRow row = rows.next();
      Arrays.setAll(values, i -> row.get(i, own.fields()[i].dataType()));
      return true;
    };
  }

  @Override
  public void close() {}
}
