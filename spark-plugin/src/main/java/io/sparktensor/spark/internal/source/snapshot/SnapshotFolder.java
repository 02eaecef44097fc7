package io.sparktensor.spark.internal.source.snapshot;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Durability;
import io.sparktensor.internal.snapshot.Manifest;
import io.sparktensor.spark.internal.session.HadoopBytes;
import io.sparktensor.spark.internal.source.SnapshotRows;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.net.URI;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Collectors;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The files in a snapshot's folder, as one write sees them. Each write puts its blocks into a
 * folder of its own, and nothing refers to them until the manifest is replaced.
 */
final class SnapshotFolder {
  /** The underscore hides it from Spark's listing. */
  private static final String BLOCKS = "_blocks";

  /** The names of a write's folder and files. Nothing with another name is ever deleted. */
  private static final String WRITE = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";

  /** A write with no jar has the file _started until it ends. */
  private static final String WRITTEN = "\\d{5,}-\\d+-\\d{5,}\\.arrow|snapshot\\.json|_started";

  /** A write that has made no file for so long is taken for dead, and its blocks are deleted. */
  private static final Duration ABANDONED = Duration.ofDays(7);

  /** Such a write must not commit after all. The day between the two allows for clocks' errors. */
  private static final Duration EXPIRED = Duration.ofDays(6);

  private static final Logger LOG = LoggerFactory.getLogger(SnapshotFolder.class);

  private final FileSystem system;
  private final Configuration conf;
  private final Path root;
  private final String writeFolder = BLOCKS + "/" + UUID.randomUUID();

  SnapshotFolder(Path path, Configuration conf) throws IOException {
    this.conf = conf;
    this.system = HadoopBytes.rawSystem(path, conf);
    this.root = system.makeQualified(path);
  }

  /** The cause is an IOException, or the FSError by which Hadoop reports a full local disk. */
  static TensorException unwritable(Object path, Throwable cause) {
    return new TensorException(
        "Cannot write the snapshot %s: %s. Check the path, its permissions and the free space."
            .formatted(path, cause),
        cause);
  }

  Path root() {
    return root;
  }

  /** Returns where this write's blocks go, from the root. */
  String writeFolder() {
    return writeFolder;
  }

  ManifestCommitter committer() {
    return new ManifestCommitter(system, root, conf);
  }

  /** Returns the name of anything in it that is no part of a snapshot. */
  Optional<String> foreignFile() throws IOException {
    String known =
        String.join("|", "\\..*", "_SUCCESS", BLOCKS, Manifest.FILE, ManifestCommitter.STAGED);
    return list(root).stream()
        .map(entry -> entry.getPath().getName())
        .filter(name -> !name.matches(known))
        .findFirst();
  }

  /**
   * Returns a whole manifest that lies among the blocks. Earlier releases staged it there, and
   * could die after they had deleted the one before.
   */
  Optional<Path> uncommittedManifest() throws IOException {
    for (FileStatus write : writes()) {
      byte[] staged = SnapshotRows.manifestIn(write.getPath(), conf);
      if (staged != null && isWhole(staged)) {
        return Optional.of(new Path(write.getPath(), Manifest.FILE));
      }
    }
    return Optional.empty();
  }

  private boolean isWhole(byte[] manifest) {
    try {
      Manifest.parse(root.toString(), manifest);
      return true;
    } catch (TensorException e) {
      return false;
    }
  }

  /** Refuses blocks that the driver cannot see, or that another write may be deleting. */
  void checkWritten(List<Manifest> parts) throws IOException {
    List<FileStatus> found = list(new Path(root, writeFolder));
    Set<String> names =
        found.stream()
            .map(file -> writeFolder + "/" + file.getPath().getName())
            .collect(Collectors.toSet());
    if (!parts.stream().allMatch(part -> names.containsAll(files(part)))) {
      throw new TensorException(
          "%s lacks blocks that this job wrote. Use storage that the driver and all executors share."
              .formatted(root));
    }
    if (isIdle(found, EXPIRED)) {
      throw new TensorException(
          "This job wrote its last block to %s over %d days ago, so other writes may be deleting its blocks. Run it again."
              .formatted(root, EXPIRED.toDays()));
    }
  }

  /** Makes the names of this write's blocks durable. Each task has done so for their contents. */
  void syncBlockNames() throws IOException {
    sync(new Path(root, writeFolder));
    sync(new Path(root, BLOCKS));
    sync(root);
  }

  /** Makes a commit durable, which it must be before the blocks that it replaced are deleted. */
  void syncManifestName() throws IOException {
    sync(root);
  }

  /** Only a local disk keeps changes to a folder in memory. A write of no rows makes no folder. */
  private void sync(Path folder) throws IOException {
    if (Set.of("file", "viewfs").contains(root.toUri().getScheme()) && system.exists(folder)) {
      URI resolved = system.resolvePath(folder).toUri();
      if (resolved.getScheme().equals("file")) {
        Durability.sync(java.nio.file.Path.of(resolved.getPath()));
      }
    }
  }

  /**
   * Deletes what a commit has made needless: the blocks that it replaced, those of this write's
   * failed attempts, and those of dead writes. Writes that may be running keep theirs.
   */
  void cleanUp(@Nullable Manifest replaced, Manifest committed) {
    Set<String> kept = files(committed);
    Set<String> used = folders(kept);
    Set<String> ended = replaced == null ? Set.of() : folders(files(replaced));
    try {
      for (FileStatus write : writes()) {
        String folder = BLOCKS + "/" + write.getPath().getName();
        if (folder.equals(writeFolder) || !used.contains(folder)) {
          List<FileStatus> found = list(write.getPath());
          if (folder.equals(writeFolder) || ended.contains(folder) || isIdle(found, ABANDONED)) {
            delete(folder, found, kept);
          }
        }
      }
    } catch (IOException e) {
      LOG.warn("Cannot delete the blocks in {} that the snapshot does not need.", root, e);
    }
  }

  /** Deletes this write's blocks. */
  void abort() {
    try {
      delete(writeFolder, list(new Path(root, writeFolder)), Set.of());
    } catch (IOException e) {
      LOG.warn("Cannot delete {} in {}, which the snapshot does not need.", writeFolder, root, e);
    }
  }

  private void delete(String folder, List<FileStatus> found, Set<String> kept) throws IOException {
    List<Path> needless =
        found.stream()
            .filter(FileStatus::isFile)
            .map(FileStatus::getPath)
            .filter(file -> file.getName().matches(WRITTEN))
            .filter(file -> !kept.contains(folder + "/" + file.getName()))
            .toList();
    if (needless.size() == found.size()) {
      // An object store deletes a folder's files a thousand at a time.
      system.delete(new Path(root, folder), true);
      return;
    }
    for (Path file : needless) {
      system.delete(file, false);
    }
  }

  private static boolean isIdle(List<FileStatus> files, Duration time) {
    long newest = files.stream().mapToLong(FileStatus::getModificationTime).max().orElse(0);
    // Some stores give no times.
    return newest > 0 && System.currentTimeMillis() - newest > time.toMillis();
  }

  private static Set<String> files(Manifest manifest) {
    return manifest.blocks().stream().map(Manifest.BlockEntry::file).collect(Collectors.toSet());
  }

  private static Set<String> folders(Set<String> files) {
    return files.stream()
        .map(file -> new Path(file).getParent().toString())
        .collect(Collectors.toSet());
  }

  private List<FileStatus> writes() throws IOException {
    return list(new Path(root, BLOCKS)).stream()
        .filter(entry -> entry.isDirectory() && entry.getPath().getName().matches(WRITE))
        .toList();
  }

  private List<FileStatus> list(Path folder) throws IOException {
    try {
      return List.of(system.listStatus(folder));
    } catch (FileNotFoundException e) {
      return List.of();
    }
  }
}
