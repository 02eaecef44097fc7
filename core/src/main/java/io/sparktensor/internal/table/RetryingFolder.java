package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import io.sparktensor.internal.column.TaskThreads;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.FileBytes;
import io.sparktensor.internal.formats.OpenFile;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.NoSuchFileException;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;

/** Reads a folder's files with retries, and names what goes wrong with them. */
public final class RetryingFolder {
  /** The order of Python's strings, which Java's differs from past U+FFFF. */
  static final Comparator<String> BY_NAME =
      Comparator.comparing(name -> name.getBytes(StandardCharsets.UTF_8), Arrays::compareUnsigned);

  private static final int THREADS = 32;
  private static final String ANEW =
      "If the data was rewritten, open it anew; else copy or write it again.";

  private RetryingFolder() {}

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

  public static TensorException unreadable(Folder folder, String part, Exception cause) {
    return new TensorException(
        "Cannot read %s of %s: %s. Check the connection, the permissions and the cache's disk."
            .formatted(part, folder, cause),
        cause);
  }

  /** Turns whatever goes wrong with a file or a block into a refusal that names it. */
  static <T> T naming(Folder folder, String part, Request<T> request) {
    try {
      return retried(request);
    } catch (FileNotFoundException | NoSuchFileException e) {
      throw new TensorException("%s in %s is missing. %s".formatted(part, folder, ANEW), e);
    } catch (IOException e) {
      throw unreadable(folder, part, e);
    } catch (CancellationException e) {
      throw e;
    } catch (RuntimeException e) {
      String problem =
          (e instanceof TensorException ? e : CorruptFile.of(e.toString())).getMessage();
      throw new TensorException("%s in %s: %s".formatted(part, folder, problem), e);
    }
  }

  /** Reads a file, if it is still the version that was listed once that is done. */
  static <T> T read(
      ListableFolder tree, ListableFolder.File file, String part, Reading<T> reading) {
    return naming(
        tree,
        part,
        () -> {
          try (OpenFile bytes = tree.read(file.name())) {
            Watched watched = new Watched(bytes);
            T result;
            try {
              result = reading.read(watched);
            } catch (IOException | RuntimeException e) {
              requireUnchanged(tree, file);
              // Thrift and the codecs report damage as a failed read, which no retry would mend.
              if (e instanceof IOException && !watched.reading) {
                throw CorruptFile.of(e.toString());
              }
              throw e;
            }
            requireUnchanged(tree, file);
            return result;
          }
        });
  }

  private static final class Watched implements FileBytes {
    private final FileBytes file;

    /** It stays set if a read has failed. */
    private boolean reading;

    Watched(FileBytes file) {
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

  private static void requireUnchanged(ListableFolder tree, ListableFolder.File file)
      throws IOException {
    ListableFolder.File now = tree.file(file.name());
    if (now == null || now.size() != file.size() || !now.version().equals(file.version())) {
      throw new TensorException("It has changed since it was opened. " + ANEW);
    }
  }

  static ListableFolder.File file(ListableFolder tree, String name) {
    return naming(
        tree,
        name,
        () -> Optional.ofNullable(tree.file(name)).orElseThrow(FileNotFoundException::new));
  }

  static List<ListableFolder.File> listing(ListableFolder tree, String under) {
    return naming(tree, "The listing", () -> tree.files(under)).stream()
        .sorted(Comparator.comparing(ListableFolder.File::name, BY_NAME))
        .toList();
  }

  static String text(Folder folder, String name) {
    return naming(
        folder,
        name,
        () -> {
          try (InputStream in = folder.open(name)) {
            return new String(in.readAllBytes(), StandardCharsets.UTF_8);
          }
        });
  }

  /** Makes a request for each item, many at once. */
  static <T, R> List<R> each(List<T> items, Function<T, R> request) {
    AtomicReferenceArray<R> results = new AtomicReferenceArray<>(items.size());
    try (TaskThreads threads = new TaskThreads("open", THREADS, UnaryOperator.identity())) {
      threads.parallel(items.size(), i -> results.set(i, request.apply(items.get(i))));
    }
    return IntStream.range(0, items.size()).mapToObj(results::get).toList();
  }
}
