package io.sparktensor.spark.internal.source;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.slf4j.LoggerFactory;

/** Finds the classes of the splits beside an image folder, so that a class has one label in all. */
final class SiblingSplits {
  private SiblingSplits() {}

  /**
   * Returns the classes of the splits that come before a folder's own. That folder is a split, as
   * {@code val} is, or lies right inside one, as {@code val/images} does.
   */
  static List<String> classesBefore(FileSystem system, Path root, Media media) {
    boolean isSplit = SplitName.of(root.getName()).isPresent();
    Path split = isSplit ? root : root.getParent();
    SplitName own = split == null ? null : SplitName.of(split.getName()).orElse(null);
    if (split == null || own == null || own.role() == SplitName.Role.TRAINING) {
      return List.of();
    }
    List<String> known = List.of();
    try {
      for (Path earlier : earlier(system, split.getParent(), own)) {
        Path folder = isSplit ? earlier : child(earlier, root.getName());
        known = withThoseOf(system, folder, media, known);
      }
    } catch (IOException | RuntimeException e) {
      String problem =
          "The splits beside %s cannot be listed, so its labels may differ from theirs: %s. Give classes."
              .formatted(split, Failures.summary(e));
      if (isSplit) {
        throw new TensorException(problem, e);
      }
      // A parent named dev or test is as likely to be a deployment as a split.
      LoggerFactory.getLogger(SiblingSplits.class).warn(problem);
    }
    return known;
  }

  private static List<String> withThoseOf(
      FileSystem system, Path folder, Media media, List<String> known) throws IOException {
    try {
      system.getFileStatus(folder);
    } catch (FileNotFoundException absent) {
      return known;
    }
    return ImageClasses.inferred(ImageListing.of(system, folder, media).subpaths(), known).names();
  }

  /**
   * A split such as {@code test_hard} that has no training split of its own follows the plain one.
   */
  private static List<Path> earlier(FileSystem system, Path parent, SplitName own)
      throws IOException {
    List<SplitName> splits =
        Arrays.stream(system.listStatus(parent))
            .filter(FileStatus::isDirectory)
            .map(status -> SplitName.of(status.getPath().getName()))
            .flatMap(Optional::stream)
            .filter(split -> SplitName.ORDER.compare(split, own) < 0)
            .sorted(SplitName.ORDER)
            .toList();
    boolean hasTraining =
        splits.stream()
            .anyMatch(
                split ->
                    split.role() == SplitName.Role.TRAINING && split.rest().equals(own.rest()));
    return splits.stream()
        .filter(
            split -> split.rest().equals(own.rest()) || (!hasTraining && split.rest().isEmpty()))
        .map(split -> child(parent, split.name()))
        .toList();
  }

  /** Hadoop would take a colon in a bare name for the end of a scheme. */
  private static Path child(Path folder, String name) {
    return new Path(folder, new Path(null, null, "./" + name));
  }
}
