package io.sparktensor.spark.internal.source.snapshot;

import static java.util.Objects.requireNonNull;

import com.sun.management.OperatingSystemMXBean;
import io.sparktensor.internal.block.LinkedFiles;
import io.sparktensor.spark.internal.compat.Cluster;
import java.io.Serial;
import java.io.Serializable;
import java.lang.management.ManagementFactory;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** The {@link LinkedFiles} that all tasks of a local job share. The driver makes and closes it. */
final class JobLinks implements Serializable, AutoCloseable {
  @Serial private static final long serialVersionUID = 1;

  /**
   * A merge takes rows from all over the files, which is fast only while they stay in the page
   * cache. So they may fill one in so many bytes of the machine's or the container's memory.
   */
  private static final int MEMORY_SHARE = 4;

  private static final Map<UUID, LinkedFiles> RUNNING = new ConcurrentHashMap<>();

  private final UUID id = UUID.randomUUID();

  JobLinks() {
    long memory =
        ManagementFactory.getOperatingSystemMXBean() instanceof OperatingSystemMXBean system
            ? system.getTotalMemorySize()
            : 0;
    RUNNING.put(id, new LinkedFiles(Cluster::newLocalFile, memory / MEMORY_SHARE));
  }

  /**
   * Keeps the files mapped until the task closes them, since it may outlive its job. Returns null
   * after the job's end, or if tasks have other classes than the driver, and so must copy all rows.
   */
  @Nullable LinkedFiles open() {
    return RUNNING.computeIfPresent(
        id,
        (key, files) -> {
          files.retain();
          return files;
        });
  }

  /** Throws if a file has been written to since it was linked. */
  void requireUntouched() {
    requireNonNull(RUNNING.get(id)).requireUntouched();
  }

  @Override
  public void close() {
    requireNonNull(RUNNING.remove(id)).close();
  }
}
