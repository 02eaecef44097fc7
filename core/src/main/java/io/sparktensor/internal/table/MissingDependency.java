package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import java.util.Map;
import java.util.function.Supplier;

/**
 * Turns a missing class into an error that names the library to add. Programs without Spark may
 * lack those that tables need.
 */
public final class MissingDependency {
  private static final Map<String, String> BY_PACKAGE =
      Map.of(
          "org/apache/parquet/", "org.apache.parquet:parquet-column",
          "org/xerial/snappy/", "org.xerial.snappy:snappy-java",
          "com/github/luben/zstd/", "com.github.luben:zstd-jni",
          "net/jpountz/", "at.yawk.lz4:lz4-java",
          "org/roaringbitmap/", "org.roaringbitmap:RoaringBitmap",
          "org/apache/commons/compress/", "org.apache.commons:commons-compress");

  private MissingDependency() {}

  public static <T> T needed(Folder folder, Supplier<T> work) {
    try {
      return work.get();
    } catch (NoClassDefFoundError missing) {
      for (Map.Entry<String, String> library : BY_PACKAGE.entrySet()) {
        if (String.valueOf(missing.getMessage()).startsWith(library.getKey())) {
          throw new TensorException(
              "Reading %s in place needs %s, which is not on the class path. Add that dependency."
                  .formatted(folder, library.getValue()),
              missing);
        }
      }
      throw missing;
    }
  }
}
