package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import io.sparktensor.internal.formats.OpenFile;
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
 * Parquet files that were given one by one, as a folder that holds nothing else.
 *
 * @param root the last folder that all of them share
 * @param names sorted, since a list from a set or a listing may differ between ranks
 */
public record FileList(ListableFolder root, List<String> names)
    implements ListableFolder, Serializable {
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
    for (ListableFolder folder = file.parent(); folder != null; folder = folder.parent()) {
      if (folder.toString().equals(root.toString())) {
        return String.join("/", parts);
      }
      parts.add(0, folder.name());
    }
    return null;
  }

  /** Refuses a name that is no file's. */
  List<ListableFolder.File> found() {
    // The first request tells a wrong address from an outage.
    try {
      var unused = RetryingFolder.first(() -> Optional.ofNullable(root.file(names.get(0))));
    } catch (IOException e) {
      throw RetryingFolder.unreadable(root, names.get(0), e);
    }
    return RetryingFolder.each(
        names,
        name ->
            RetryingFolder.naming(root, name, () -> Optional.ofNullable(root.file(name)))
                .orElseThrow(
                    () ->
                        new TensorException(
                            "%s in %s is missing, or is no file. A list takes Parquet files, and no folder or glob."
                                .formatted(name, root))));
  }

  /** It has no manifest and no log, whatever lies beside its files. */
  @Override
  public InputStream open(String file) throws IOException {
    throw new NoSuchFileException(file);
  }

  @Override
  public List<ListableFolder.File> files(String under) {
    return under.isEmpty() ? found() : List.of();
  }

  @Override
  public List<ListableFolder.Entry> entries(String under) {
    return List.of();
  }

  @Override
  public ListableFolder.@Nullable File file(String name) throws IOException {
    return root.file(name);
  }

  @Override
  public OpenFile read(String file) throws IOException {
    return root.read(file);
  }

  @Override
  public String name() {
    return root.name();
  }

  @Override
  public @Nullable ListableFolder parent() {
    return null;
  }

  @Override
  public String toString() {
    return "the list of files in " + root;
  }
}
