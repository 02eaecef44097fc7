package io.sparktensor.spark.internal.source.snapshot;

import io.sparktensor.Snapshot;
import io.sparktensor.spark.internal.source.Guard;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.spark.util.SerializableConfiguration;

/** Opens a snapshot's files through Hadoop, here or on an executor. */
public record HadoopReader(URI folder, SerializableConfiguration conf) implements Snapshot.Reader {
  /** A local snapshot is mapped where it lies. */
  public static Snapshot open(String path, Configuration conf) {
    Path given = new Path(path);
    URI folder = Guard.file(path, () -> given.getFileSystem(conf).makeQualified(given).toUri());
    return folder.getScheme().equals("file")
        ? Snapshot.open(java.nio.file.Path.of(folder.getPath()))
        : Snapshot.open(path, new HadoopReader(folder, new SerializableConfiguration(conf)));
  }

  @Override
  public InputStream open(String file) throws IOException {
    Path path = new Path(new Path(folder), file);
    return path.getFileSystem(conf.value()).open(path);
  }
}
