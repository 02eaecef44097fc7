package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import io.sparktensor.internal.column.TaskThreads;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.FileBytes;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.NoSuchFileException;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;

/** Lists and reads a folder's files with retries, and puts the file's name into each error. */
public final class RetryingFolder {
  /** The order of Python's strings, which Java's differs from past U+FFFF. */
  static final Comparator<String> BY_NAME = RetryingFolder::byCodePoints;

  private static final int THREADS = 32;
  private static final String REOPEN =
      "If the data was rewritten, open it anew; else copy or write it again.";

  private RetryingFolder() {}

  private static int byCodePoints(String left, String right) {
    int common = Math.min(left.length(), right.length());
    for (int i = 0; i < common; i++) {
      if (left.charAt(i) != right.charAt(i)) {
        return left.codePointAt(i) - right.codePointAt(i);
      }
    }
    return left.length() - right.length();
  }

  public interface Request<T> {
    T run() throws IOException;
  }

  interface Reading<T> {
    T read(FileBytes file) throws IOException;
  }

  /** Makes a request of a store that has answered before, and waits out an outage. */
  public static <T> T retried(Request<T> request) throws IOException {
    return Retries.DEFAULT.run(request, true);
  }

  /** Makes the first request of a store, which soon fails if nothing answers at its address. */
  public static <T> T first(Request<T> request) throws IOException {
    return Retries.DEFAULT.run(request, false);
  }

  public static void pause(long millis) {
    try {
      Thread.sleep(millis);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new CancellationException("The loader is closed.");
    }
  }

  public static TensorException unreadable(Folder folder, String what, Exception cause) {
    return new TensorException(
        "Cannot read %s of %s: %s. Check the connection, the permissions and the cache's disk."
            .formatted(what, folder, cause),
        cause);
  }

  /** Runs a request with retries. An error names the folder, and {@code what} was read. */
  static <T> T request(Folder folder, String what, Request<T> work) {
    try {
      return retried(work);
    } catch (FileNotFoundException | NoSuchFileException e) {
      throw new TensorException("%s in %s is missing. %s".formatted(what, folder, REOPEN), e);
    } catch (IOException e) {
      throw unreadable(folder, what, e);
    } catch (CancellationException e) {
      throw e;
    } catch (RuntimeException e) {
      String problem =
          (e instanceof TensorException ? e : CorruptFile.of(e.toString())).getMessage();
      throw new TensorException("%s in %s: %s".formatted(what, folder, problem), e);
    }
  }

  /** Reads a file, and fails if it is no longer the version that was listed. */
  static <T> T read(
      ListableFolder folder, ListableFolder.File file, String what, Reading<T> reading) {
    return request(
        folder,
        what,
        () -> {
          try (FileBytes bytes = folder.read(file.name())) {
            TrackedFile tracked = new TrackedFile(bytes);
            T result;
            try {
              result = reading.read(tracked);
            } catch (IOException | RuntimeException e) {
              requireUnchanged(folder, file);
              // Thrift and the codecs report damage as a failed read, which no retry would mend.
              if (e instanceof IOException && !tracked.reading) {
                throw CorruptFile.of(e.toString());
              }
              throw e;
            }
            requireUnchanged(folder, file);
            return result;
          }
        });
  }

  private static final class TrackedFile implements FileBytes {
    private final FileBytes file;

    /** True during a read, and so still true after one has failed. */
    private boolean reading;

    TrackedFile(FileBytes file) {
      this.file = file;
    }

    @Override
    public long size() {
      return file.size();
    }

    @Override
    public void readFully(long position, byte[] into, int offset, int length) throws IOException {
      reading = true;
      file.readFully(position, into, offset, length);
      reading = false;
    }
  }

  private static void requireUnchanged(ListableFolder folder, ListableFolder.File file)
      throws IOException {
    if (!folder.isUnchanged(file)) {
      throw changed();
    }
  }

  static TensorException changed() {
    return new TensorException("It has changed since it was opened. " + REOPEN);
  }

  static ListableFolder.File file(ListableFolder folder, String name) {
    return request(
        folder,
        name,
        () -> Optional.ofNullable(folder.file(name)).orElseThrow(FileNotFoundException::new));
  }

  static List<ListableFolder.File> listing(ListableFolder folder, String under) {
    return request(folder, "The listing", () -> folder.files(under)).stream()
        .sorted(Comparator.comparing(ListableFolder.File::name, BY_NAME))
        .toList();
  }

  /** Reads a text file and parses it, so that the parser's errors name the file too. */
  static <T> T parsed(Folder folder, String name, Function<String, T> parser) {
    return request(
        folder,
        name,
        () -> {
          try (InputStream in = folder.open(name)) {
            return parser.apply(new String(in.readAllBytes(), StandardCharsets.UTF_8));
          }
        });
  }

  /** Makes a request for each item, many at once. */
  static <T, R> List<R> inParallel(List<T> items, Function<T, R> request) {
    AtomicReferenceArray<R> results = new AtomicReferenceArray<>(items.size());
    try (TaskThreads threads = new TaskThreads("open", THREADS, UnaryOperator.identity())) {
      threads.parallel(items.size(), i -> results.set(i, request.apply(items.get(i))));
    }
    return IntStream.range(0, items.size()).mapToObj(results::get).toList();
  }
}
