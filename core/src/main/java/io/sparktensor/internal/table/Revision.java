package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * What finds the rows of an earlier opening again, once more were appended. Resume states store its
 * text, and Python's is the same. Each format has its own words, of which the first is a number.
 */
public record Revision(String text) {
  private static final Comparator<ListableFolder.File> BY_NAME =
      Comparator.comparing(ListableFolder.File::name, RetryingFolder.BY_NAME);

  /** Returns the words, or refuses a revision that is not of a format with so many. */
  public List<String> words(int count) {
    List<String> words = List.of(text.split(" ", -1));
    if (words.size() != count || !words.get(0).matches("\\d{1,18}")) {
      throw new TensorException("It was a table of another format then.");
    }
    return words;
  }

  /** Returns the first of so many words. */
  public long number(int words) {
    return Long.parseLong(words(words).get(0));
  }

  /** Returns the error for rows that are gone. {@code sign} tells how that shows, or is empty. */
  public static TensorException overwritten(Folder folder, String sign) {
    return new TensorException(
        "%s has been overwritten since it was opened%s. Open it anew."
            .formatted(folder, sign.isEmpty() ? "" : ": " + sign));
  }

  /** Returns the revision of files with no log: their number, and a digest of their names. */
  static Revision of(List<ListableFolder.File> files) {
    String names =
        files.stream()
            .sorted(BY_NAME)
            .map(ListableFolder.File::name)
            .collect(Collectors.joining("\n"));
    return new Revision(files.size() + " " + StoredTable.digest(names));
  }

  /**
   * Finds the files of a revision, which are the oldest, or in a copy perhaps the first. With none,
   * it returns all.
   */
  static List<ListableFolder.File> filesAt(
      @Nullable Revision revision, Folder folder, List<ListableFolder.File> files) {
    if (revision == null) {
      return files;
    }
    long count = revision.number(2);
    for (Comparator<ListableFolder.File> order :
        List.of(Comparator.comparingLong(ListableFolder.File::modified), BY_NAME)) {
      List<ListableFolder.File> then = files.stream().sorted(order).limit(count).toList();
      if (of(then).equals(revision)) {
        return then.stream().sorted(BY_NAME).toList();
      }
    }
    throw overwritten(folder, "the " + count + " files that it had then are not its oldest now");
  }
}
