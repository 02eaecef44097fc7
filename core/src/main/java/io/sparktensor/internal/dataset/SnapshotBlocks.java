package io.sparktensor.internal.dataset;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.databind.JsonNode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.block.BlockFile;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.NestedTensors;
import io.sparktensor.internal.formats.ForeignJson;
import io.sparktensor.internal.snapshot.Manifest;
import io.sparktensor.internal.table.ClassNames;
import io.sparktensor.internal.table.Folder;
import io.sparktensor.internal.table.RetryingFolder;
import io.sparktensor.internal.table.Revision;
import io.sparktensor.internal.table.StoredTable;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * A snapshot's blocks. They are block files already, so they are mapped or copied unchanged.
 *
 * @param all the snapshot's columns, of which {@code columns} are chosen
 */
record SnapshotBlocks(
    Folder folder,
    Manifest manifest,
    StoredTable.Summary summary,
    String revision,
    List<ColumnType> all,
    List<ColumnType> columns)
    implements BlockIndex {
  /** A revision has the number of blocks, whether they are shuffled, the identity and a digest. */
  private static final int REVISION_WORDS = 4;

  /**
   * Returns null if the folder has no manifest. With a revision, it leaves out the blocks that were
   * appended after that.
   */
  static @Nullable SnapshotBlocks of(Folder folder, @Nullable Revision earlier) {
    byte[] text;
    try {
      text =
          RetryingFolder.first(
              () -> {
                try (InputStream in = folder.open(Manifest.FILE)) {
                  return in.readAllBytes();
                }
              });
    } catch (FileNotFoundException | NoSuchFileException e) {
      return null;
    } catch (IOException e) {
      throw RetryingFolder.unreadable(folder, Manifest.FILE, e);
    }
    Manifest manifest = Manifest.parse(folder.toString(), text);
    String identity = StoredTable.digest(text);
    if (earlier != null) {
      List<String> words = earlier.words(REVISION_WORDS);
      List<Manifest.BlockEntry> blocks =
          manifest.blocks().stream().limit(earlier.number(REVISION_WORDS)).toList();
      if (!digest(blocks).equals(words.get(3))) {
        throw Revision.overwritten(folder, "");
      }
      boolean shuffled = words.get(1).equals("1");
      manifest = new Manifest(manifest.columns(), manifest.sparkSchema(), blocks, shuffled);
      identity = words.get(2);
    }
    return of(folder, manifest, identity);
  }

  private static SnapshotBlocks of(Folder folder, Manifest manifest, String identity) {
    JsonNode inSpark = ForeignJson.parse(manifest.sparkSchema()).path("fields");
    List<ColumnType> columns = new ArrayList<>();
    for (Manifest.ColumnEntry column : manifest.columns()) {
      columns.add(NestedTensors.noted(column.type(), inSpark.path(columns.size()).path("type")));
    }
    StoredTable.Summary summary =
        new StoredTable.Summary(
            "a snapshot",
            identity,
            null,
            columns.stream().map(ColumnType::name).toList(),
            manifest.blocks().stream()
                .map(listed -> new StoredTable.Extent(listed.rows(), listed.bytes()))
                .toList());
    String revision =
        String.join(
            " ",
            Integer.toString(manifest.blocks().size()),
            manifest.shuffled() ? "1" : "0",
            identity,
            digest(manifest.blocks()));
    return new SnapshotBlocks(folder, manifest, summary, revision, columns, columns);
  }

  private static String digest(List<Manifest.BlockEntry> blocks) {
    return StoredTable.digest(
        blocks.stream()
            .map(each -> each.file() + " " + each.rows() + " " + each.bytes() + " " + each.crc32())
            .collect(Collectors.joining("\n")));
  }

  @Override
  public String fingerprint(int block) {
    return Long.toString(manifest.blocks().get(block).crc32());
  }

  @Override
  public List<String> names() {
    return columns.stream().map(ColumnType::name).toList();
  }

  @Override
  public boolean isShuffled() {
    return manifest.shuffled();
  }

  @Override
  public Map<String, List<String>> classes() {
    Set<String> chosen = Set.copyOf(names());
    Map<String, List<String>> classes = new LinkedHashMap<>();
    for (JsonNode field : ForeignJson.parse(manifest.sparkSchema()).path("fields")) {
      classes.put(field.path("name").asText(), ClassNames.inSpark(field));
    }
    classes
        .entrySet()
        .removeIf(each -> each.getValue().isEmpty() || !chosen.contains(each.getKey()));
    return classes;
  }

  @Override
  public BlockIndex select(List<String> names) {
    Map<String, ColumnType> byName = new HashMap<>();
    all.forEach(column -> byName.putIfAbsent(column.name(), column));
    return new SnapshotBlocks(
        folder,
        manifest,
        summary,
        revision,
        all,
        names.stream().map(name -> requireNonNull(byName.get(name))).toList());
  }

  @Override
  public long footprint(int block) {
    return manifest.blocks().get(block).bytes();
  }

  @Override
  public String name(int block) {
    return manifest.blocks().get(block).file();
  }

  @Override
  public @Nullable Path local(int block) {
    return folder.local(name(block));
  }

  @Override
  public String key(int block) {
    // A file's name has that of its write, and lasts when more is appended.
    return digest(manifest.blocks().subList(block, block + 1));
  }

  @Override
  public void fetch(int block, BlockCache.Space space) throws IOException {
    int bytes = manifest.blocks().get(block).bytes();
    OutputStream out = space.reserve(bytes);
    try (InputStream in = folder.open(name(block))) {
      byte[] step = new byte[256 << 10];
      // No more than was reserved, whatever the file has become.
      for (int left = bytes, count;
          left > 0 && (count = in.read(step, 0, Math.min(left, step.length))) >= 0;
          left -= count) {
        out.write(step, 0, count);
      }
    }
  }

  @Override
  public ByteBuffer check(int block, ByteBuffer file, boolean whole) {
    Manifest.BlockEntry listed = manifest.blocks().get(block);
    listed.check(folder.toString(), file.remaining(), listed.crc32());
    if (whole) {
      listed.check(folder.toString(), file);
      Set<String> held = new HashSet<>();
      new BlockFile(file).fields().forEach(field -> held.add(field.getName()));
      for (Manifest.ColumnEntry column : manifest.columns()) {
        if (!held.contains(column.name())) {
          throw listed.refusal(
              folder.toString(),
              "has no column \"%s\", which the manifest lists".formatted(column.name()));
        }
      }
    }
    return file;
  }

  @Override
  public TensorException missing(int block) {
    return manifest.blocks().get(block).missing(folder.toString());
  }
}
