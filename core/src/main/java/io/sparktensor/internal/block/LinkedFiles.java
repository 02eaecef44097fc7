package io.sparktensor.internal.block;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.memory.Mappings;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.nio.file.attribute.FileTime;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The Parquet files that spools leave tensors in, and so need not copy. Each is mapped through a
 * hard link beside the spool's own files. A link can be made only on the spool's disk, and it keeps
 * the rows if the table is then deleted or overwritten.
 *
 * <p>A row's <i>place</i> has its file's number in the high half, and its offset in the low one.
 */
public final class LinkedFiles implements AutoCloseable {
  /** A smaller row is copied faster than its place is looked up in each epoch. */
  public static final int LEAST_ROW_BYTES = 128;

  /** Linux allows a process some tens of thousands of mappings, and a JVM may have many spools. */
  private static final int MOST = 1024;

  /**
   * Spark and table formats put a UUID in a file's name, and never write other rows under it. Any
   * other file may be rewritten in place, which a link does not protect from.
   */
  private static final Pattern WRITTEN_ONCE =
      Pattern.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}");

  /** Each file's bytes, by its number. */
  final ByteBuffer[] contents = new ByteBuffer[MOST];

  private final Supplier<Path> newFile;
  private final Map<Path, Optional<Link>> bySource = new HashMap<>();
  private final List<Link> links = new ArrayList<>();
  private int holders = 1;
  private long room;

  /** One file, with the attributes that it had when it was linked. */
  public record Link(
      LinkedFiles owner, int number, Path source, Path path, BasicFileAttributes before) {
    public ByteBuffer bytes() {
      return owner.contents[number];
    }

    long placeOf(long offset) {
      return ((long) number << Integer.SIZE) + offset;
    }

    /**
     * Returns its attributes, or null if it has lost both names. A cleaner of old temporary files
     * may delete the link during a long job, and the mapping outlives that.
     */
    private @Nullable BasicFileAttributes now() {
      for (Path name : List.of(path, source)) {
        try {
          BasicFileAttributes seen = Files.readAttributes(name, BasicFileAttributes.class);
          if (name.equals(path) || Objects.equals(seen.fileKey(), before.fileKey())) {
            return seen;
          }
        } catch (NoSuchFileException deleted) {
          // The other name may be left.
        } catch (IOException e) {
          throw Failures.rethrow(e);
        }
      }
      return null;
    }
  }

  public LinkedFiles(Supplier<Path> newFile) {
    this(newFile, Long.MAX_VALUE);
  }

  /** Links files of no more than {@code mostBytes} in all. */
  public LinkedFiles(Supplier<Path> newFile, long mostBytes) {
    this.newFile = newFile;
    this.room = mostBytes;
  }

  /** Returns null if the file's rows must be copied. It must still have {@code size} bytes. */
  public synchronized @Nullable Link link(Path source, long size) {
    return bySource
        .computeIfAbsent(source, key -> Optional.ofNullable(create(source, size)))
        .orElse(null);
  }

  private @Nullable Link create(Path source, long size) {
    if (links.size() == MOST || size > Math.min(room, Integer.MAX_VALUE)) {
      return null;
    }
    Path path = newFile.get();
    try {
      Path real = source.toRealPath();
      if (!WRITTEN_ONCE.matcher(String.valueOf(real.getFileName())).find()) {
        return null;
      }
      Files.createLink(path, real);
    } catch (IOException | UnsupportedOperationException otherDiskOrOwner) {
      return null;
    }
    try (FileChannel file = FileChannel.open(path)) {
      BasicFileAttributes before = Files.readAttributes(path, BasicFileAttributes.class);
      Link link = new Link(this, links.size(), source, path, before);
      contents[link.number] =
          file.map(FileChannel.MapMode.READ_ONLY, 0, size).order(ByteOrder.LITTLE_ENDIAN);
      links.add(link);
      room -= size;
      return link;
    } catch (IOException unmappable) {
      Failures.closeAll(List.<AutoCloseable>of(() -> Files.deleteIfExists(path)));
      return null;
    }
  }

  /** Returns the links, by their numbers. */
  synchronized List<Path> paths() {
    return links.stream().map(Link::path).toList();
  }

  /** Returns the time of change of each file that has another than when it was linked. */
  synchronized Map<Path, FileTime> touched() {
    Map<Path, FileTime> touched = new HashMap<>();
    for (Link link : links) {
      BasicFileAttributes now = link.now();
      if (now == null) {
        continue;
      }
      if (now.size() != link.bytes().capacity()) {
        throw changed(List.of(link.source));
      }
      if (!now.lastModifiedTime().equals(link.before.lastModifiedTime())) {
        touched.put(link.source, now.lastModifiedTime());
      }
    }
    return touched;
  }

  /** Throws if a file has been written to since it was linked. */
  public void requireUntouched() {
    Map<Path, FileTime> touched = touched();
    if (!touched.isEmpty()) {
      throw changed(touched.keySet());
    }
  }

  static TensorException changed(Collection<Path> sources) {
    return new TensorException(
        "A file was changed in place while its rows were being read: see %s. Write new rows to new files, or set spark.tensor.directScan to false, with which all rows are copied."
            .formatted(sources.stream().limit(5).toList()));
  }

  /** Keeps the files for one more {@link #close}. */
  public synchronized void retain() {
    holders++;
  }

  /** The last call deletes the links. Nothing may be reading them then. */
  @Override
  public synchronized void close() {
    if (--holders == 0) {
      links.forEach(link -> Mappings.unmap(link.bytes()));
      List<Path> paths = paths();
      links.clear();
      Failures.closeAll(
          paths.stream().<AutoCloseable>map(path -> () -> Files.deleteIfExists(path)).toList());
    }
  }
}
