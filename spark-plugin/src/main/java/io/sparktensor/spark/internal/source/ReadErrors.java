package io.sparktensor.spark.internal.source;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.tensor.HeapGuard;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.channels.ClosedByInterruptException;
import org.jspecify.annotations.Nullable;

/** Puts the file's name, and the column's, into whatever goes wrong while it is read. */
public final class ReadErrors {
  private ReadErrors() {}

  public interface Work<T> {
    T run() throws IOException;
  }

  public static <T> T file(Object path, Work<T> work) {
    try {
      return work.run();
    } catch (IOException | RuntimeException e) {
      throw inFile(path, e);
    }
  }

  public static RuntimeException inFile(Object path, Exception e) {
    if (e instanceof TensorException) {
      return new TensorException("File " + path + ": " + e.getMessage(), e);
    }
    // Spark tells a missing file, and one that it may not read, from a corrupt one by the class.
    if (e instanceof FileNotFoundException
        || e instanceof InterruptedIOException
        || e instanceof ClosedByInterruptException
        || e.getClass().getName().startsWith("org.apache.hadoop.")) {
      throw ReadErrors.<RuntimeException>unchecked(e);
    }
    return new TensorException(
        "File %s: It cannot be read: %s. If it is damaged, copy or write it again."
            .formatted(path, Failures.summary(e)),
        e);
  }

  public static <T> T column(String name, Work<T> work) throws IOException {
    try {
      return work.run();
    } catch (TensorException e) {
      throw Failures.inColumn(name, e);
    }
  }

  interface Value {
    @Nullable Object read() throws IOException;
  }

  /** Like {@link #column}, for one nullable value. It refuses one too large for the heap. */
  static @Nullable Object value(String column, Value value) throws IOException {
    try {
      Object read = value.read();
      return read == null ? null : HeapGuard.carried(read);
    } catch (TensorException e) {
      throw Failures.inColumn(column, e);
    } catch (OutOfMemoryError e) {
      throw Failures.inColumn(
          column, HeapGuard.refusal("A cell, or the page around it, finds no room"));
    }
  }

  /** Throws a checked exception through Spark's Scala interfaces, which declare none. */
  @SuppressWarnings({"unchecked", "TypeParameterUnusedInFormals"})
  public static <E extends Exception> E unchecked(Exception failure) throws E {
    throw (E) failure;
  }
}
