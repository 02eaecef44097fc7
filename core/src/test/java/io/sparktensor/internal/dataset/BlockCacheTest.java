package io.sparktensor.internal.dataset;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class BlockCacheTest {
  @TempDir Path scratch;

  private static void delete(Path folder) throws IOException {
    try (Stream<Path> walk = Files.walk(folder)) {
      for (Path file : walk.sorted(Comparator.reverseOrder()).toList()) {
        Files.delete(file);
      }
    }
  }

  @Test
  void eachUserHasAPrivateFolderInAParentThatAllCanUse() throws IOException {
    Path parent = scratch.resolve("cache");
    BlockCache cache = new BlockCache(parent.toString(), 1000);
    Path folder = cache.get("a", space -> space.reserve(1).write(7)).getParent();
    assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(folder)))
        .isEqualTo("rwx------");
    assertThat(folder.toString()).endsWith(Files.getOwner(folder).getName());
    assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(parent)))
        .isEqualTo("rwxrwxrwx");
    delete(folder);
    Files.createSymbolicLink(folder, scratch);
    assertThatThrownBy(() -> cache.require(1, false)).hasMessageContaining("a link");
  }

  @Test
  void readersOfOneDatasetNeedNoMoreThanAllOfIt() {
    BlockCache cache = new BlockCache(scratch.toString(), 1000);
    BlockCache.Need table = new BlockCache.Need(cache, "table", 700, 900, false);
    BlockCache.requireAll(List.of(table, table));
    BlockCache.Need other = new BlockCache.Need(cache, "other", 200, 900, false);
    assertThatThrownBy(() -> BlockCache.requireAll(List.of(table, table, other)))
        .hasMessageContaining("need 1100");
  }

  @Test
  void aBlockIsFetchedAgainIfTheCacheIsClearedMeanwhile() throws IOException {
    Path parent = scratch.resolve("cache");
    AtomicInteger fetches = new AtomicInteger();
    Path copy =
        new BlockCache(parent.toString(), 1000)
            .get(
                "a",
                space -> {
                  space.reserve(1).write(fetches.incrementAndGet());
                  if (fetches.get() == 1) {
                    delete(parent);
                  }
                });
    assertThat(copy).hasBinaryContent(new byte[] {2});
  }
}
