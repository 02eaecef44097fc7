package io.sparktensor.spark.internal.source.snapshot;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.internal.snapshot.Manifest;
import io.sparktensor.spark.internal.source.SnapshotRows;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.OutputStream;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileContext;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Options.Rename;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.UnsupportedFileSystemException;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * One write's view of a snapshot's folder. Each write puts its blocks into a folder of its own, and
 * nothing refers to them until the manifest is replaced.
 */
final class SnapshotFolder {
  /** The underscore hides it from Spark's listing. */
  private static final String BLOCKS = "_blocks";

  private static final Logger LOG = LoggerFactory.getLogger(SnapshotFolder.class);

  private final FileSystem system;
  private final Configuration conf;
  private final Path root;
  private final String own = BLOCKS + "/" + UUID.randomUUID();
  private final byte @Nullable [] before;

  /** Those of earlier writes, and of writes that died. */
  private final List<FileStatus> earlier;

  SnapshotFolder(Path path, Configuration conf) throws IOException {
    this.conf = conf;
    this.system = systemOf(path, conf);
    this.root = system.makeQualified(path);
    this.before = SnapshotRows.manifestIn(root, conf);
    this.earlier = list(new Path(root, BLOCKS));
  }

  /** The manifest has the checksums, so local blocks get none of Hadoop's beside them. */
  static FileSystem systemOf(Path path, Configuration conf) throws IOException {
    FileSystem system = path.getFileSystem(conf);
    return system instanceof LocalFileSystem local ? local.getRaw() : system;
  }

  Path root() {
    return root;
  }

  /** Returns where this write's blocks go, from the root. */
  String own() {
    return own;
  }

  boolean hasSnapshot() {
    return before != null;
  }

  Manifest manifest() {
    return Manifest.parse(root.toString(), requireNonNull(before));
  }

  /** Returns the name of anything in it that is no part of a snapshot. */
  Optional<String> stranger() throws IOException {
    return list(root).stream()
        .map(entry -> entry.getPath().getName())
        .filter(name -> !name.matches("\\..*|_SUCCESS|" + BLOCKS + "|" + Manifest.FILE))
        .findFirst();
  }

  /** Returns the manifest of a write that died after it had deleted the one before. */
  Optional<Path> stranded() throws IOException {
    for (FileStatus write : earlier) {
      Path staged = new Path(write.getPath(), Manifest.FILE);
      if (before == null && system.exists(staged)) {
        return Optional.of(staged);
      }
    }
    return Optional.empty();
  }

  /** Makes the snapshot this one, and then deletes the blocks that it does not list. */
  void commit(Manifest manifest) throws IOException {
    Set<String> files =
        manifest.blocks().stream().map(Manifest.Listed::file).collect(Collectors.toSet());
    Set<String> found =
        list(new Path(root, own)).stream()
            .map(entry -> own + "/" + entry.getPath().getName())
            .collect(Collectors.toSet());
    if (!Arrays.equals(before, SnapshotRows.manifestIn(root, conf))
        || files.stream().anyMatch(file -> file.startsWith(own) && !found.contains(file))) {
      abort();
      throw new TensorException(
          "%s lacks blocks that this job wrote, or another job has written there meanwhile. Give each job its own path, on storage that the driver and all executors share."
              .formatted(root));
    }
    Path staged = new Path(root, own + "/" + Manifest.FILE);
    try (OutputStream out = system.create(staged, true)) {
      out.write(manifest.toBytes());
    }
    replace(staged, new Path(root, Manifest.FILE));
    // Those of attempts that failed, or lost to another.
    found.stream().filter(file -> !files.contains(file)).forEach(this::delete);
    Set<String> used =
        files.stream()
            .map(file -> new Path(file).getParent().toString())
            .collect(Collectors.toSet());
    Stream.concat(
            Stream.of(own), earlier.stream().map(entry -> BLOCKS + "/" + entry.getPath().getName()))
        .filter(folder -> !used.contains(folder))
        .forEach(this::delete);
  }

  /** Only a local rename replaces a file. HDFS has another call that does so atomically. */
  private void replace(Path from, Path to) throws IOException {
    if (before == null || root.toUri().getScheme().equals("file")) {
      rename(from, to);
      return;
    }
    try {
      FileContext.getFileContext(to.toUri(), conf).rename(from, to, Rename.OVERWRITE);
    } catch (UnsupportedFileSystemException e) {
      system.delete(to, false);
      rename(from, to);
    }
  }

  private void rename(Path from, Path to) throws IOException {
    if (!system.rename(from, to)) {
      throw new IOException("Cannot rename %s to %s.".formatted(from, to));
    }
  }

  void abort() {
    delete(own);
  }

  private void delete(String name) {
    try {
      system.delete(new Path(root, name), true);
    } catch (IOException e) {
      LOG.warn("Cannot delete {} in {}, which the snapshot does not need.", name, root, e);
    }
  }

  private List<FileStatus> list(Path folder) throws IOException {
    try {
      return List.of(system.listStatus(folder));
    } catch (FileNotFoundException e) {
      return List.of();
    }
  }
}
