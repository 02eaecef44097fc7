package io.sparktensor.spark.internal.source;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.Failures;
import java.io.IOException;
import java.io.Serializable;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.Deque;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.slf4j.LoggerFactory;

/** Finds the image files below a folder. */
final class ImageListing {
  private static final List<String> EXTENSIONS =
      List.of("jpg", "jpeg", "jpe", "jfif", "png", "webp", "tif", "tiff", "gif", "bmp");

  /** An object store answers slowly, and many requests at once. */
  private static final int THREADS = 16;

  /** The path is a URI's text without its escapes, as Spark's own sources give it. */
  record File(String path, long size, String folder) implements Serializable {}

  private ImageListing() {}

  /** Returns them sorted by path. */
  static List<File> of(String folder, Configuration conf) throws IOException {
    Path root = new Path(folder);
    FileSystem system = system(root, conf);
    List<File> files = new ArrayList<>();
    Map<String, Integer> others = new TreeMap<>();
    ExecutorService pool = Executors.newFixedThreadPool(THREADS);
    try {
      Deque<Future<FileStatus[]>> listings = new ArrayDeque<>();
      listings.add(pool.submit(() -> system.listStatus(system.makeQualified(root))));
      while (!listings.isEmpty()) {
        for (FileStatus status : listings.remove().get()) {
          Path path = status.getPath();
          String name = path.getName();
          String extension = name.substring(name.lastIndexOf('.') + 1).toLowerCase(Locale.ROOT);
          if (name.startsWith(".") || name.equals("__MACOSX")) {
            continue;
          }
          if (status.isDirectory()) {
            listings.add(pool.submit(() -> system.listStatus(path)));
          } else if (EXTENSIONS.contains(extension)) {
            files.add(new File(path.toString(), status.getLen(), path.getParent().getName()));
          } else {
            others.merge(name.contains(".") ? extension : "none", 1, Integer::sum);
          }
        }
      }
    } catch (ExecutionException | InterruptedException e) {
      throw Failures.rethrow(e);
    } finally {
      pool.shutdownNow();
    }
    if (files.isEmpty()) {
      throw new TensorException(
          "No file below it ends in one of %s, and the others' extensions are %s. Give the folder that holds the images."
              .formatted(EXTENSIONS, Checks.quoted(others)));
    }
    if (!others.isEmpty()) {
      LoggerFactory.getLogger(ImageListing.class)
          .warn(
              "Files below {} are left out, by their extensions: {}",
              folder,
              Checks.quoted(others));
    }
    files.sort(Comparator.comparing(File::path));
    return files;
  }

  /** Hadoop's local one would look for a checksum beside each file. */
  static FileSystem system(Path path, Configuration conf) throws IOException {
    FileSystem system = path.getFileSystem(conf);
    return system instanceof LocalFileSystem local ? local.getRawFileSystem() : system;
  }
}
