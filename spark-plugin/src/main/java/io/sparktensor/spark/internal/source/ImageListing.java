package io.sparktensor.spark.internal.source;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.Failures;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.Deque;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.slf4j.LoggerFactory;

/**
 * The image or audio files below a folder.
 *
 * @param files sorted by path
 * @param others counts the files of other kinds, by their extensions
 */
record ImageListing(List<File> files, Map<String, Integer> others) {
  /** An object store answers each request slowly, but many at once. */
  private static final int THREADS = 16;

  /**
   * One file.
   *
   * @param path a URI's text without its escapes, as Spark's own sources give it
   * @param subpath the folders between the listed one and the file
   */
  record File(String path, long size, List<String> subpath) {}

  private record Pending(List<String> subpath, Future<FileStatus[]> contents) {}

  static ImageListing of(FileSystem system, Path root, Media media) {
    List<String> extensions = media.extensions();
    List<File> files = new ArrayList<>();
    Map<String, Integer> others = new TreeMap<>();
    ExecutorService pool = Executors.newFixedThreadPool(THREADS);
    try {
      Deque<Pending> listings = new ArrayDeque<>();
      listings.add(new Pending(List.of(), pool.submit(() -> system.listStatus(root))));
      while (!listings.isEmpty()) {
        Pending folder = listings.remove();
        for (FileStatus status : folder.contents().get()) {
          Path path = status.getPath();
          String name = path.getName();
          String extension = name.substring(name.lastIndexOf('.') + 1).toLowerCase(Locale.ROOT);
          if (name.startsWith(".") || name.equals("__MACOSX")) {
            continue;
          }
          if (status.isDirectory()) {
            List<String> subpath =
                Stream.concat(folder.subpath().stream(), Stream.of(name)).toList();
            listings.add(new Pending(subpath, pool.submit(() -> system.listStatus(path))));
          } else if (extensions.contains(extension)) {
            files.add(new File(path.toString(), status.getLen(), folder.subpath()));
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
    files.sort(Comparator.comparing(File::path));
    return new ImageListing(files, others);
  }

  Set<List<String>> subpaths() {
    return files.stream().map(File::subpath).collect(Collectors.toSet());
  }

  /** Refuses a folder with no such files, and logs the files that are left out. */
  void check(String folder, Media media) {
    if (files.isEmpty()) {
      throw new TensorException(
          "No file below it ends in one of %s, and the others' extensions are %s. Give the folder that holds the %s."
              .formatted(media.extensions(), Checks.quoted(others), media.plural()));
    }
    if (!others.isEmpty()) {
      LoggerFactory.getLogger(ImageListing.class)
          .warn(
              "Files below {} are left out, by their extensions: {}",
              folder,
              Checks.quoted(others));
    }
  }
}
