package io.sparktensor.internal.dataset;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import io.sparktensor.internal.table.RetryingFolder;
import java.io.IOException;
import java.io.OutputStream;
import java.io.Serializable;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.BasicFileAttributeView;
import java.nio.file.attribute.BasicFileAttributes;
import java.nio.file.attribute.FileTime;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Local copies of blocks, in a folder that all of a user's JVMs on a machine share. They coordinate
 * by file locks and renames alone, so a JVM that is killed leaves nothing that the next one cannot
 * clear.
 *
 * @param parent null for a folder among the temporary files
 * @param limit 0 for half of the disk's free space
 */
public record BlockCache(@Nullable String parent, long limit) implements Serializable {
  static final BlockCache DEFAULT = new BlockCache(null, 0);
  private static final String DONE = ".block";
  private static final String PARTIAL = ".part";
  private static final long POLL_MILLIS = 20;

  /**
   * The files that this JVM is writing. File locks cannot tell that: a lock belongs to the whole
   * process, and ends when it closes any channel to the file.
   */
  private static final Set<Path> WRITING = new HashSet<>();

  /** An eviction frees an extra sixteenth of the limit, so that the next blocks need no listing. */
  private static final int SPARE = 16;

  interface Contents {
    void writeTo(Space space) throws IOException;
  }

  /** Lets a writer reserve its room late, since a block's size is known only once it is decoded. */
  interface Space {
    /** Waits for room, and returns a stream that takes at most {@code bytes}. */
    OutputStream reserve(long bytes) throws IOException;
  }

  private record Entry(Path path, long size, FileTime used) {}

  /**
   * What one reader keeps in a cache: the bytes of its windows, but never more than the whole
   * dataset.
   *
   * @param striped whether its windows take stripes from a span of blocks
   */
  record Need(
      BlockCache cache, String dataset, long windowBytes, long datasetBytes, boolean striped) {}

  /** Refuses a cache that is too small for its readers. Those of one dataset share its blocks. */
  static void requireAll(List<Need> needs) {
    Map<BlockCache, Map<String, Long>> bytes = new HashMap<>();
    for (Need need : needs) {
      if (need.datasetBytes > 0) {
        Map<String, Long> byDataset = bytes.computeIfAbsent(need.cache, none -> new HashMap<>());
        long together = byDataset.getOrDefault(need.dataset, 0L) + need.windowBytes;
        byDataset.put(need.dataset, Math.min(together, need.datasetBytes));
      }
    }
    boolean striped = needs.stream().anyMatch(Need::striped);
    bytes.forEach(
        (cache, byDataset) ->
            cache.require(byDataset.values().stream().mapToLong(n -> n).sum(), striped));
  }

  private Path folder() throws IOException {
    Path base = Path.of(parent == null ? System.getProperty("java.io.tmpdir") : parent);
    return PrivateFolder.make(base, "spark-tensor-java-");
  }

  private long limitIn(Path folder, long used) throws IOException {
    return limit > 0 ? limit : (Files.getFileStore(folder).getUsableSpace() + used) / 2;
  }

  void require(long bytes, boolean striped) {
    try {
      Path folder = folder();
      long most = limitIn(folder, limit > 0 ? 0 : total(entries(folder)));
      if (most < bytes) {
        throw new TensorException(
            "The cache in %s may hold %d bytes, and this machine's windows need %d. Give withCache that much, %s."
                .formatted(
                    folder,
                    most,
                    bytes,
                    striped
                        ? "on a disk with that room; or make a snapshot with a shuffle seed, which needs only two windows; or lower spanBlocks, which mixes sorted rows less"
                        : "or lower windowBytes"));
      }
    } catch (IOException e) {
      throw new TensorException("Cannot use the cache: " + e + ". Give withCache a folder.", e);
    }
  }

  /** Returns a key's file. If there is none, one thread of one process writes it; others wait. */
  Path get(String key, Contents contents) throws IOException {
    while (true) {
      Path folder = folder();
      try {
        return get(folder, key, contents);
      } catch (NoSuchFileException gone) {
        // A missing file inside the cache means that the cache was cleared, so try again.
        if (gone.getFile() == null || !gone.getFile().startsWith(folder.toString())) {
          throw gone;
        }
      }
    }
  }

  private Path get(Path folder, String key, Contents contents) throws IOException {
    Path done = folder.resolve(key + DONE);
    Path partial = folder.resolve(key + PARTIAL);
    while (true) {
      FileChannel claimed;
      synchronized (WRITING) {
        try (FileChannel all = lockable(folder.resolve("lock"))) {
          all.lock();
          if (Files.exists(done)) {
            Files.getFileAttributeView(done, BasicFileAttributeView.class)
                .setTimes(null, FileTime.from(Instant.now()), null);
            return done;
          }
          claimed = isBeingWritten(partial) ? null : claim(partial);
        }
      }
      if (claimed != null) {
        write(claimed, contents, partial, done);
        return done;
      }
      RetryingFolder.pause(POLL_MILLIS);
    }
  }

  private void write(FileChannel claimed, Contents contents, Path partial, Path done)
      throws IOException {
    Path lock = done.resolveSibling("lock");
    try {
      Object identity = identity(partial);
      contents.writeTo(bytes -> reserve(claimed, lock, bytes));
      claimed.truncate(claimed.position());
      synchronized (WRITING) {
        try (FileChannel all = lockable(lock)) {
          all.lock();
          if (!identity(partial).equals(identity)) {
            throw new NoSuchFileException(partial.toString(), null, "the cache was cleared");
          }
          Files.move(partial, done, StandardCopyOption.ATOMIC_MOVE);
        }
      }
    } finally {
      release(claimed, partial, lock);
    }
  }

  /** Unlocks a partial file, and deletes it if it was not finished. */
  private static void release(FileChannel claimed, Path partial, Path lock) throws IOException {
    synchronized (WRITING) {
      WRITING.remove(partial);
      claimed.close();
      if (Files.exists(partial)) {
        try (FileChannel all = lockable(lock)) {
          // After an interrupt this throws, and leaves a file that nobody is writing.
          all.lock();
          var unused = isBeingWritten(partial);
        }
      }
    }
  }

  private static Object identity(Path file) throws IOException {
    return String.valueOf(Files.readAttributes(file, BasicFileAttributes.class).fileKey());
  }

  /** Waits for room, and gives the file its full size at once, so that others count it. */
  private OutputStream reserve(FileChannel claimed, Path lock, long size) throws IOException {
    while (true) {
      synchronized (WRITING) {
        try (FileChannel all = lockable(lock)) {
          all.lock();
          if (makeRoom(requireNonNull(lock.getParent()), all, size)) {
            claimed.write(ByteBuffer.allocate(1), size - 1);
            return Channels.newOutputStream(claimed);
          }
        }
      }
      RetryingFolder.pause(POLL_MILLIS);
    }
  }

  private static FileChannel claim(Path partial) throws IOException {
    FileChannel channel = lockable(partial);
    try {
      channel.lock();
    } catch (IOException e) {
      channel.close();
      throw e;
    }
    WRITING.add(partial);
    return channel;
  }

  /** Returns whether a live process is writing a partial file. If none is, it deletes the file. */
  private static boolean isBeingWritten(Path partial) throws IOException {
    if (WRITING.contains(partial)) {
      return true;
    }
    try (FileChannel channel = lockable(partial)) {
      if (channel.tryLock() == null) {
        return true;
      }
      Files.delete(partial);
      return false;
    }
  }

  /**
   * Evicts blocks until {@code size} more bytes fit, and returns false if other fetches must end
   * first. The lock file holds an upper bound on the folder's bytes, so the folder is listed only
   * when that passes the limit.
   */
  private boolean makeRoom(Path folder, FileChannel lock, long size) throws IOException {
    ByteBuffer count = ByteBuffer.allocate(Long.BYTES);
    long used = lock.read(count, 0) == Long.BYTES ? count.getLong(0) : -1;
    boolean fits = used >= 0 && used + size <= limitIn(folder, used);
    if (!fits) {
      List<Entry> entries = entries(folder);
      long most = limitIn(folder, total(entries));
      if (size > most) {
        require(size, false);
      }
      boolean full = total(entries) + size > most;
      used = evict(entries, most - size - (full ? most / SPARE : 0));
      fits = used + size <= most;
    }
    lock.write(count.clear().putLong(0, fits ? used + size : used), 0);
    return fits;
  }

  /** Deletes the least recently used blocks down to a size, and returns the bytes left. */
  private static long evict(List<Entry> entries, long target) throws IOException {
    long used = total(entries);
    for (Entry entry : entries) {
      if (entry.path().toString().endsWith(PARTIAL)) {
        used -= isBeingWritten(entry.path()) ? 0 : entry.size();
      } else if (used > target) {
        Files.deleteIfExists(entry.path());
        used -= entry.size();
      }
    }
    return used;
  }

  private static long total(List<Entry> entries) {
    return entries.stream().mapToLong(Entry::size).sum();
  }

  private static List<Entry> entries(Path folder) throws IOException {
    List<Entry> entries = new ArrayList<>();
    try (DirectoryStream<Path> files = Files.newDirectoryStream(folder, "*.{block,part}")) {
      for (Path file : files) {
        try {
          BasicFileAttributes seen = Files.readAttributes(file, BasicFileAttributes.class);
          entries.add(new Entry(file, seen.size(), seen.lastAccessTime()));
        } catch (NoSuchFileException gone) {
          // A reader found it damaged, and deleted it.
        }
      }
    }
    entries.sort(Comparator.comparing(Entry::used));
    return entries;
  }

  private static FileChannel lockable(Path file) throws IOException {
    return FileChannel.open(
        file, StandardOpenOption.CREATE, StandardOpenOption.READ, StandardOpenOption.WRITE);
  }
}
