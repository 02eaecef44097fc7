package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import io.sparktensor.internal.formats.FileBytes;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.net.URI;
import java.net.URISyntaxException;
import java.nio.file.NoSuchFileException;
import java.time.ZoneOffset;
import java.util.List;
import java.util.Objects;
import java.util.UUID;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * One Parquet file on a web server. The URL's query may be a signature, so only requests have it.
 */
public record HttpFile(URI url) implements Folder, Serializable {
  private static final Pattern SCHEME = Pattern.compile("(?i)https?:");

  public HttpFile {
    if (url.getHost() == null || url.getRawUserInfo() != null) {
      throw new TensorException(
          "The URL has no host name, or has a user before it. Give one such as https://host/data.parquet, which may be signed.");
    }
  }

  public static boolean isUrl(String path) {
    return SCHEME.matcher(path).lookingAt();
  }

  public static HttpFile of(String url) {
    try {
      return new HttpFile(new URI(url));
    } catch (URISyntaxException e) {
      // The cause would show the query.
      throw new TensorException(
          "The URL is not valid at index %d: %s. Percent-encode it."
              .formatted(e.getIndex(), e.getReason()));
    }
  }

  /** Opens the file as a table, which has the identity of a local copy with the same name. */
  StoredTable table() {
    String name = url.getPath().substring(url.getPath().lastIndexOf('/') + 1);
    if (name.isEmpty()) {
      throw new TensorException(
          this + " names no file. Give the URL of one Parquet file, since HTTP cannot list.");
    }
    HttpRanges.Version version;
    try {
      version = RetryingFolder.first(() -> HttpRanges.read(url, 0, new byte[1], 0, 1));
    } catch (NoSuchFileException e) {
      throw new TensorException(this + " is missing. Give the URL of one Parquet file.", e);
    } catch (IOException e) {
      throw RetryingFolder.unreadable(this, "the start", e);
    } catch (TensorException e) {
      throw new TensorException(this + ": " + e.getMessage(), e);
    }
    ListableFolder.File file =
        new ListableFolder.File(name, version.size(), version.tag(), stamp(version), 0);
    return ParquetFolder.of(
        new Pinned(this, file, version), List.of(file), true, null, ZoneOffset.UTC);
  }

  /** Keeps the cache from taking one file for another, where no ETag tells them apart. */
  private String stamp(HttpRanges.Version version) {
    if (version.tag().isEmpty()) {
      return UUID.randomUUID().toString();
    }
    return version.isETag() ? "" : StoredTable.digest(Objects.toString(url.getRawQuery()));
  }

  /** Finds nothing, since a file is never a snapshot. */
  @Override
  public InputStream open(String file) throws IOException {
    throw new NoSuchFileException(file);
  }

  @Override
  public String toString() {
    return url.getScheme() + "://" + url.getRawAuthority() + url.getRawPath();
  }

  /** A folder of just the file, as it was at opening. Every answer must be of that version. */
  private record Pinned(HttpFile source, ListableFolder.File only, HttpRanges.Version version)
      implements ListableFolder, FileBytes {
    @Override
    public long size() {
      return only.size();
    }

    @Override
    public void readFully(long position, byte[] into, int offset, int length) throws IOException {
      require(position, length);
      if (length > 0
          && !HttpRanges.read(source.url(), position, into, offset, length).equals(version)) {
        throw RetryingFolder.changed();
      }
    }

    @Override
    public FileBytes read(String file) {
      return this;
    }

    @Override
    public InputStream open(String file) throws IOException {
      return source.open(file);
    }

    @Override
    public ListableFolder.@Nullable File file(String name) {
      return name.equals(only.name()) ? only : null;
    }

    @Override
    public List<ListableFolder.File> files(String under) {
      return under.isEmpty() ? List.of(only) : List.of();
    }

    @Override
    public List<ListableFolder.Entry> entries(String under) {
      return files(under).stream()
          .map(file -> new ListableFolder.Entry(file.name(), file))
          .toList();
    }

    @Override
    public String name() {
      return "";
    }

    @Override
    public @Nullable ListableFolder parent() {
      return null;
    }

    @Override
    public String toString() {
      String url = source.toString();
      return url.substring(0, url.lastIndexOf('/'));
    }
  }
}
