package io.sparktensor.spark.internal.source.snapshot;

import io.sparktensor.Internals;
import io.sparktensor.Snapshot;
import io.sparktensor.TensorException;
import io.sparktensor.internal.dataset.OpenedDataset;
import io.sparktensor.internal.formats.FileBytes;
import io.sparktensor.internal.table.CatalogTables;
import io.sparktensor.internal.table.FileList;
import io.sparktensor.internal.table.Folder;
import io.sparktensor.internal.table.HttpFile;
import io.sparktensor.internal.table.ListableFolder;
import io.sparktensor.internal.table.NioFolder;
import io.sparktensor.spark.internal.session.HadoopBytes;
import io.sparktensor.spark.internal.source.ReadErrors;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.EtagSource;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.spark.util.SerializableConfiguration;
import org.jspecify.annotations.Nullable;

/** A dataset's folder, read through Hadoop on the driver or on an executor. */
public record HadoopFolder(URI folder, SerializableConfiguration conf)
    implements ListableFolder, Serializable {
  /** Opens a snapshot or a table. A local path bypasses Hadoop, so that blocks can be mapped. */
  public static Snapshot open(String path, Configuration conf, @Nullable Long version) {
    Folder folder =
        HttpFile.isUrl(path)
            ? HttpFile.of(path)
            : resolve(path, new SerializableConfiguration(conf));
    return Internals.snapshot(OpenedDataset.of(folder, version));
  }

  public static Snapshot open(List<String> files, Configuration conf) {
    if (files.stream().anyMatch(HttpFile::isUrl)) {
      throw new TensorException("A list takes no URLs. Open each alone, and mix them.");
    }
    SerializableConfiguration shared = new SerializableConfiguration(conf);
    List<ListableFolder> folders = files.stream().map(file -> resolve(file, shared)).toList();
    return Internals.snapshot(OpenedDataset.of(FileList.of(folders), null));
  }

  private static ListableFolder resolve(String path, SerializableConfiguration conf) {
    CatalogTables.refuseAddress(path);
    Path given = new Path(path);
    URI folder =
        ReadErrors.file(path, () -> given.getFileSystem(conf.value()).makeQualified(given).toUri());
    return folder.getScheme().equals("file")
        ? new NioFolder(java.nio.file.Path.of(folder.getPath()))
        : new HadoopFolder(folder, conf);
  }

  @Override
  public InputStream open(String file) throws IOException {
    try {
      return system().open(path(file));
    } catch (IOException e) {
      // HDFS reports a path through a file as a lack of permission.
      if (e instanceof FileNotFoundException || file("") == null) {
        throw e;
      }
      throw new FileNotFoundException(e.toString());
    }
  }

  @Override
  public List<ListableFolder.File> files(String under) throws IOException {
    List<ListableFolder.File> found = new ArrayList<>();
    if (file("") != null || !system().exists(path(under))) {
      return found;
    }
    String root = folder.getPath().endsWith("/") ? folder.getPath() : folder.getPath() + "/";
    RemoteIterator<LocatedFileStatus> files = system().listFiles(path(under), true);
    while (files.hasNext()) {
      FileStatus status = files.next();
      found.add(described(status.getPath().toUri().getPath().substring(root.length()), status));
    }
    return found;
  }

  @Override
  public ListableFolder.@Nullable File file(String name) throws IOException {
    try {
      FileStatus status = system().getFileStatus(path(name));
      return status.isFile() ? described(name, status) : null;
    } catch (FileNotFoundException e) {
      return null;
    }
  }

  @Override
  public List<ListableFolder.Entry> entries(String under) throws IOException {
    List<ListableFolder.Entry> found = new ArrayList<>();
    if (file(under) == null && system().exists(path(under))) {
      for (FileStatus status : system().listStatus(path(under))) {
        String name = (under.isEmpty() ? "" : under + "/") + status.getPath().getName();
        found.add(new ListableFolder.Entry(name, status.isFile() ? described(name, status) : null));
      }
    }
    return found;
  }

  /** The version is in seconds, since a listing may have finer times than the answer for a file. */
  private static ListableFolder.File described(String name, FileStatus status) {
    long time = status.getModificationTime();
    String tag = status instanceof EtagSource source ? source.getEtag() : "";
    return new ListableFolder.File(
        name,
        status.getLen(),
        Long.toString(time / 1000),
        time + " " + tag,
        TimeUnit.MILLISECONDS.toNanos(time));
  }

  @Override
  public FileBytes read(String file) throws IOException {
    return new HadoopBytes(path(file), conf.value());
  }

  @Override
  public String name() {
    return path("").getName();
  }

  @Override
  public @Nullable ListableFolder parent() {
    Path parent = path("").getParent();
    return parent == null ? null : new HadoopFolder(parent.toUri(), conf);
  }

  /** Builds the path from its parts, so that a colon in a name is not taken for a scheme. */
  private Path path(String file) {
    return new Path(folder.getScheme(), folder.getAuthority(), folder.getPath() + "/" + file);
  }

  private FileSystem system() throws IOException {
    return path("").getFileSystem(conf.value());
  }

  @Override
  public String toString() {
    return path("").toString();
  }
}
