package io.sparktensor.internal.table;

import io.sparktensor.internal.formats.ChannelBytes;
import io.sparktensor.internal.formats.FileBytes;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serial;
import java.io.Serializable;
import java.net.URI;
import java.nio.file.DirectoryStream;
import java.nio.file.FileSystems;
import java.nio.file.FileVisitOption;
import java.nio.file.FileVisitResult;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.SimpleFileVisitor;
import java.nio.file.attribute.BasicFileAttributes;
import java.nio.file.attribute.FileTime;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** A folder on any {@code java.nio} file system. It is serialized as its URI. */
public record NioFolder(Path path) implements ListableFolder, Serializable {
  public NioFolder {
    path = path.toAbsolutePath();
  }

  @Override
  public InputStream open(String file) throws IOException {
    try {
      return Files.newInputStream(path.resolve(file));
    } catch (IOException e) {
      // A path through a file has no exception of its own, and a store that may not be listed
      // reports a missing name as a denial.
      throw Files.isRegularFile(path) ? new NoSuchFileException(path + "/" + file) : e;
    }
  }

  @Override
  public @Nullable Path local(String file) {
    return path.getFileSystem().equals(FileSystems.getDefault()) ? path.resolve(file) : null;
  }

  @Override
  public List<ListableFolder.File> files(String under) throws IOException {
    List<ListableFolder.File> found = new ArrayList<>();
    Path top = under.isEmpty() ? path : path.resolve(under);
    if (Files.isDirectory(top)) {
      Files.walkFileTree(
          top,
          Set.of(FileVisitOption.FOLLOW_LINKS),
          Integer.MAX_VALUE,
          new SimpleFileVisitor<>() {
            @Override
            public FileVisitResult visitFile(Path file, BasicFileAttributes seen)
                throws IOException {
              found.add(described(nameOf(file), seen));
              return FileVisitResult.CONTINUE;
            }
          });
    }
    return found;
  }

  @Override
  public ListableFolder.@Nullable File file(String name) throws IOException {
    try {
      BasicFileAttributes seen =
          Files.readAttributes(path.resolve(name), BasicFileAttributes.class);
      return seen.isDirectory() ? null : described(name, seen);
    } catch (NoSuchFileException e) {
      return null;
    }
  }

  @Override
  public List<ListableFolder.Entry> entries(String under) throws IOException {
    List<ListableFolder.Entry> found = new ArrayList<>();
    Path top = under.isEmpty() ? path : path.resolve(under);
    if (Files.isDirectory(top)) {
      try (DirectoryStream<Path> listing = Files.newDirectoryStream(top)) {
        for (Path entry : listing) {
          String name = nameOf(entry);
          // A link to nothing is an error only if it is opened.
          ListableFolder.File file =
              Files.exists(entry) ? file(name) : new ListableFolder.File(name, 0, "", "", 0);
          found.add(new ListableFolder.Entry(name, file));
        }
      }
    }
    return found;
  }

  private String nameOf(Path file) {
    String separator = path.getFileSystem().getSeparator();
    String whole = file.toString();
    String root = path.toString();
    // Relativizing is slow, and a listed path nearly always starts as its folder does.
    String name =
        whole.startsWith(root) && whole.startsWith(separator, root.length())
            ? whole.substring(root.length() + separator.length())
            : path.relativize(file).toString();
    return name.replace(separator, "/");
  }

  /** The stamp is the ctime, since copying tools can preserve the mtime but never the ctime. */
  private ListableFolder.File described(String name, BasicFileAttributes seen) throws IOException {
    boolean unix = path.getFileSystem().supportedFileAttributeViews().contains("unix");
    FileTime stamp =
        unix && seen.isRegularFile()
            ? (FileTime) Files.getAttribute(path.resolve(name), "unix:ctime")
            : seen.creationTime();
    return new ListableFolder.File(
        name,
        seen.size(),
        text(seen.lastModifiedTime()),
        text(stamp),
        seen.lastModifiedTime().to(TimeUnit.NANOSECONDS));
  }

  private static String text(FileTime time) {
    return Long.toString(time.to(TimeUnit.NANOSECONDS));
  }

  /** Leaves out the stamp, which takes a request of its own. */
  @Override
  public boolean isUnchanged(ListableFolder.File file) throws IOException {
    try {
      BasicFileAttributes now =
          Files.readAttributes(path.resolve(file.name()), BasicFileAttributes.class);
      return now.size() == file.size() && text(now.lastModifiedTime()).equals(file.version());
    } catch (NoSuchFileException e) {
      return false;
    }
  }

  @Override
  public FileBytes read(String file) throws IOException {
    return new ChannelBytes(path.resolve(file));
  }

  @Override
  public String name() {
    return Objects.toString(path.normalize().getFileName(), "");
  }

  @Override
  public @Nullable ListableFolder parent() {
    Path parent = path.normalize().getParent();
    return parent == null ? null : new NioFolder(parent);
  }

  @Override
  public String toString() {
    return path.toString();
  }

  @Serial
  private Object writeReplace() {
    return new SerializedForm(path.toUri());
  }

  private record SerializedForm(URI uri) implements Serializable {
    @Serial
    private Object readResolve() {
      return new NioFolder(Path.of(uri));
    }
  }
}
