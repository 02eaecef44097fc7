package io.sparktensor.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Batch;
import io.sparktensor.Snapshot;
import io.sparktensor.internal.memory.BufferPool;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.io.TempDir;

/** The base of tests that start no Spark. Every test is also a leak test. */
public abstract class LocalSuite {
  @TempDir protected Path scratch;
  @TempDir protected Path cache;

  @AfterEach
  protected void nothingLeaks() {
    assertThat(TestSupport.ourThreads()).isEmpty();
    TestSupport.eventually(() -> BufferPool.totalBytes() == 0);
  }

  /** Opens a table or a snapshot with a cache of 1 MiB that is this test's own. */
  protected Snapshot open(Path path) {
    return Snapshot.open(path).withCache(cache, 1 << 20);
  }

  protected static Batch all(Snapshot data) {
    return data.get(LongStream.range(0, data.rows()).toArray());
  }

  /** Returns the blocks that the cache holds. */
  protected List<Path> cachedBlocks() throws IOException {
    try (Stream<Path> files = Files.walk(cache)) {
      return files.filter(file -> file.toString().endsWith(".block")).toList();
    }
  }
}
