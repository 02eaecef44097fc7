package io.sparktensor.spark.internal.source.snapshot;

import io.sparktensor.TensorException;
import io.sparktensor.internal.snapshot.Manifest;
import io.sparktensor.spark.internal.source.SnapshotRows;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.file.Files;
import java.nio.file.StandardCopyOption;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.EtagSource;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileContext;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Options.Rename;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.StreamCapabilities;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Replaces a snapshot's manifest, on the condition that it is still the one that was read.
 *
 * <p>A writer stages its manifest beside the current one, and then lists the folder. Of two that do
 * so at once, at least one sees the other's file, and backs off. So a staged manifest is a lock
 * that needs only consistent listings, which S3A has in every Hadoop release, unlike conditional
 * writes.
 *
 * <p>A lock that is old may belong to a dead writer, or to a slow one. It is broken only where the
 * store then rejects the slow writer's last step: see {@link Method#fences}.
 */
final class ManifestCommitter {
  /** Matches a staged manifest. The underscore hides it from Spark's listing. */
  static final String STAGED = "_commit-[0-9a-f-]{36}(-unfenced)?\\.json";

  /** The suffix of a lock that must not be broken, as the store would not stop its writer. */
  private static final String UNFENCED = "-unfenced.json";

  private static final Logger LOG = LoggerFactory.getLogger(ManifestCommitter.class);
  private static final Duration STALE = Duration.ofMinutes(1);

  /** The age of a stale lock by this machine's clock, which may differ from the store's. */
  private static final Duration SURELY_STALE = Duration.ofMinutes(15);

  private static final int MOST_ATTEMPTS = 300;
  private static final long LONGEST_PAUSE_MILLIS = 2000;
  private static final Set<String> ATOMIC_RENAMES = Set.of("file", "hdfs", "webhdfs", "swebhdfs");

  // The options of createFile since Hadoop 3.4.2, which are also path capabilities.
  private static final String IF_ABSENT = "fs.option.create.conditional.overwrite";
  private static final String IF_MATCH = "fs.option.create.conditional.overwrite.etag";

  /** How a staged manifest becomes the current one. */
  private enum Method {
    RENAME(true),
    CONDITIONAL_PUT(true),
    PUT(false),
    /** The last resort, since readers find no manifest for a moment. */
    DELETE_AND_RENAME(false);

    /** Whether it fails for a writer whose lock was broken and who was overtaken. */
    final boolean fences;

    Method(boolean fences) {
      this.fences = fences;
    }
  }

  /** Makes the next manifest of the current one, which is null if there is none. */
  interface Update {
    /** Returns null to leave the snapshot as it is. */
    byte @Nullable [] apply(byte @Nullable [] current) throws IOException;
  }

  private final FileSystem system;
  private final Configuration conf;
  private final Path root;
  private final Path target;
  private boolean mayHavePublished;

  ManifestCommitter(FileSystem system, Path root, Configuration conf) {
    this.system = system;
    this.conf = conf;
    this.root = root;
    this.target = new Path(root, Manifest.FILE);
  }

  /** Returns whether the new manifest could be in place, even if the commit has thrown. */
  boolean mayHavePublished() {
    return mayHavePublished;
  }

  /** Fails before any rows are written if there is a stale lock that the commit could not break. */
  void refuseDeadLocks() throws IOException {
    for (FileStatus lock : system.exists(root) ? locks() : List.<FileStatus>of()) {
      long age = System.currentTimeMillis() - lock.getModificationTime();
      if (isUnfenced(lock.getPath())
          && lock.getModificationTime() > 0
          && age > SURELY_STALE.toMillis()) {
        throw heldBy(lock.getPath());
      }
    }
  }

  private List<FileStatus> locks() throws IOException {
    return Arrays.stream(system.listStatus(root))
        .filter(file -> file.getPath().getName().matches(STAGED))
        .toList();
  }

  private static boolean isUnfenced(Path lock) {
    return lock.getName().endsWith(UNFENCED);
  }

  /** Applies the update to the latest manifest, again whenever another writer came first. */
  void commit(Update update) throws IOException {
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
      byte[] current = SnapshotRows.manifestIn(root, conf);
      byte[] next = update.apply(current);
      if (next == null || tryReplace(current, next)) {
        return;
      }
      pause(Math.min(LONGEST_PAUSE_MILLIS, 50L << Math.min(attempt, 6)));
    }
    throw new TensorException(
        "Other jobs kept committing to %s, so this one wrote nothing. Run it again, beside fewer writers."
            .formatted(root));
  }

  private boolean tryReplace(byte @Nullable [] expected, byte[] next) throws IOException {
    boolean fences =
        ATOMIC_RENAMES.contains(scheme()) || system.hasPathCapability(target, IF_MATCH);
    Path staged = new Path(root, "_commit-" + UUID.randomUUID() + (fences ? ".json" : UNFENCED));
    boolean isOnlyCopy = false;
    try {
      Method method = stage(staged, next);
      if (!isAlone(staged, method)) {
        return false;
      }
      // Before the contents are compared, so that a change between the two fails the condition.
      String etag = method == Method.CONDITIONAL_PUT ? etag() : null;
      if (!Arrays.equals(expected, SnapshotRows.manifestIn(root, conf))) {
        return false;
      }
      mayHavePublished = true;
      isOnlyCopy = method == Method.DELETE_AND_RENAME;
      try {
        publish(method, staged, next, etag);
      } catch (IOException e) {
        // The store may have done it, and only its answer be lost.
        byte[] found = SnapshotRows.manifestIn(root, conf);
        isOnlyCopy &= found == null;
        if (!Arrays.equals(next, found)) {
          throw e;
        }
      }
      isOnlyCopy = false;
      return true;
    } finally {
      if (!isOnlyCopy) {
        unlock(staged);
      }
    }
  }

  private Method stage(Path staged, byte[] manifest) throws IOException {
    try (FSDataOutputStream out = system.create(staged, false)) {
      out.write(manifest);
      if (ATOMIC_RENAMES.contains(scheme())) {
        if (out.hasCapability(StreamCapabilities.HSYNC)) {
          out.hsync();
        }
        return Method.RENAME;
      }
      if (system.hasPathCapability(target, IF_MATCH)) {
        return Method.CONDITIONAL_PUT;
      }
      // A store that shows a file only once it is closed also replaces one in a single step.
      return system.exists(staged) ? Method.DELETE_AND_RENAME : Method.PUT;
    }
  }

  /** Looks through a mount table, to the file system that holds the folder. */
  private String scheme() throws IOException {
    String scheme = root.toUri().getScheme();
    return scheme.equals("viewfs") ? system.resolvePath(root).toUri().getScheme() : scheme;
  }

  /**
   * Returns whether this writer holds the only lock. Ages are measured against its own lock, and so
   * by the store's clock alone.
   */
  private boolean isAlone(Path staged, Method method) throws IOException {
    List<FileStatus> locks = locks();
    FileStatus own =
        locks.stream()
            .filter(lock -> lock.getPath().getName().equals(staged.getName()))
            .findFirst()
            .orElse(null);
    if (own == null) {
      return false;
    }
    for (FileStatus lock : locks) {
      if (own.getModificationTime() - lock.getModificationTime() > STALE.toMillis()) {
        breakLock(lock.getPath(), method);
      }
    }
    return locks.size() == 1;
  }

  private void breakLock(Path lock, Method method) throws IOException {
    // Writers on different Spark lines may differ in this, and either could overtake the other.
    if (!method.fences || isUnfenced(lock)) {
      throw heldBy(lock);
    }
    system.delete(lock, false);
  }

  private TensorException heldBy(Path lock) throws IOException {
    boolean isOnlyCopy = !system.exists(target);
    return new TensorException(
        "Another job began to commit to %s over a minute ago and has not ended, so this one wrote nothing. If that job is dead, %s, and write again."
            .formatted(
                root,
                isOnlyCopy
                    ? "rename %s to %s if it is whole JSON, or else delete it"
                        .formatted(lock, Manifest.FILE)
                    : "delete " + lock));
  }

  private @Nullable String etag() throws IOException {
    try {
      return ((EtagSource) system.getFileStatus(target)).getEtag();
    } catch (FileNotFoundException e) {
      return null;
    }
  }

  private void publish(Method method, Path staged, byte[] manifest, @Nullable String etag)
      throws IOException {
    switch (method) {
      case RENAME -> rename(staged);
      case CONDITIONAL_PUT -> {
        var file = system.createFile(target).create().overwrite(true);
        file.must(etag == null ? IF_ABSENT : IF_MATCH, etag == null ? "true" : etag);
        put(file.build(), manifest);
      }
      case PUT -> put(system.create(target, true), manifest);
      case DELETE_AND_RENAME -> {
        system.delete(target, false);
        if (!system.rename(staged, target)) {
          throw new IOException("Cannot rename %s to %s.".formatted(staged, target));
        }
      }
    }
  }

  /** Hadoop's local rename falls back to a copy, and its FileContext deletes the target first. */
  private void rename(Path staged) throws IOException {
    Path folder = system.resolvePath(root);
    if (folder.toUri().getScheme().equals("file")) {
      java.nio.file.Path local = java.nio.file.Path.of(folder.toUri().getPath());
      Files.move(
          local.resolve(staged.getName()),
          local.resolve(Manifest.FILE),
          StandardCopyOption.ATOMIC_MOVE);
    } else {
      FileContext.getFileContext(root.toUri(), conf).rename(staged, target, Rename.OVERWRITE);
    }
  }

  /** A stream whose write has failed is not closed, since that would upload the part it has. */
  private static void put(FSDataOutputStream out, byte[] manifest) throws IOException {
    try {
      out.write(manifest);
      out.flush();
    } catch (IOException e) {
      if (out.hasCapability(StreamCapabilities.ABORTABLE_STREAM)) {
        out.abort();
      }
      throw e;
    }
    out.close();
  }

  private void unlock(Path staged) {
    try {
      system.delete(staged, false);
    } catch (IOException e) {
      LOG.warn("Cannot delete {}, which holds up other writers of the snapshot.", staged, e);
    }
  }

  private static void pause(long mostMillis) throws InterruptedIOException {
    try {
      Thread.sleep(ThreadLocalRandom.current().nextLong(mostMillis));
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new InterruptedIOException("The commit was interrupted.");
    }
  }
}
