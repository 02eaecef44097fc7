package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.time.ZoneId;

/** A table's location, with the zone of those of its partitions' times that have none. */
public record ZonedFolder(Folder folder, ZoneId zone) implements Folder, Serializable {
  /** Replaces any zone that a folder has. */
  public static ZonedFolder of(Folder location, ZoneId zone) {
    return new ZonedFolder(location instanceof ZonedFolder zoned ? zoned.folder() : location, zone);
  }

  public static TensorException noPartitions(Folder folder) {
    return new TensorException(
        folder + " is neither a Delta table nor Parquet files. Remove withPartitionTimeZone.");
  }

  @Override
  public InputStream open(String file) throws IOException {
    return folder.open(file);
  }

  @Override
  public String toString() {
    return folder.toString();
  }
}
