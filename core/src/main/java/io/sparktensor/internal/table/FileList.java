package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.nio.file.NoSuchFileException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import org.jspecify.annotations.Nullable;

/**
 * Parquet files that the user listed one by one.
 *
 * @param root the deepest folder that contains all of them
 * @param names relative to the root, and sorted, since a list from a set may differ between ranks
 */
public record FileList(ListableFolder root, List<String> names) implements Folder, Serializable {
  public static FileList of(List<? extends ListableFolder> files) {
    if (files.isEmpty()) {
      throw new TensorException("The list of files is empty. Give at least one.");
    }
    ListableFolder root = files.get(0).parent();
    for (ListableFolder file : files) {
      while (root != null && nameIn(root, file) == null) {
        root = root.parent();
      }
    }
    if (root == null) {
      throw new TensorException(
          "%s and the rest of the list are not files of one disk or bucket. Open them apart, and mix them."
              .formatted(files.get(0)));
    }
    Set<String> names = new TreeSet<>(RetryingFolder.BY_NAME);
    for (ListableFolder file : files) {
      if (!names.add(String.valueOf(nameIn(root, file)))) {
        throw new TensorException("The list has %s twice. Give each file once.".formatted(file));
      }
    }
    return new FileList(root, List.copyOf(names));
  }

  private static @Nullable String nameIn(ListableFolder root, ListableFolder file) {
    List<String> parts = new ArrayList<>(List.of(file.name()));
    for (ListableFolder parent = file.parent(); parent != null; parent = parent.parent()) {
      if (parent.toString().equals(root.toString())) {
        return String.join("/", parts);
      }
      parts.add(0, parent.name());
    }
    return null;
  }

  /** Looks up each file, and refuses a name that is missing or is a folder. */
  List<ListableFolder.File> found() {
    // The first request tells a wrong address from an outage.
    try {
      var unused = RetryingFolder.first(() -> Optional.ofNullable(root.file(names.get(0))));
    } catch (IOException e) {
      throw RetryingFolder.unreadable(root, names.get(0), e);
    }
    return RetryingFolder.inParallel(
        names,
        name ->
            RetryingFolder.request(root, name, () -> Optional.ofNullable(root.file(name)))
                .orElseThrow(
                    () ->
                        new TensorException(
                            "%s in %s is missing, or is no file. A list takes Parquet files, and no folder or glob."
                                .formatted(name, root))));
  }

  /** Finds nothing, since a list is never a snapshot, whatever lies beside its files. */
  @Override
  public InputStream open(String file) throws IOException {
    throw new NoSuchFileException(file);
  }

  @Override
  public String toString() {
    return "the list of files in " + root;
  }
}
