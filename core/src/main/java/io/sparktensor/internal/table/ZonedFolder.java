package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.time.ZoneId;

/** A Delta table's folder, with the zone of those of its partitions' times that have none. */
public record ZonedFolder(ListableFolder folder, ZoneId zone) implements Folder, Serializable {
  /** Replaces any zone that a folder has. */
  public static ZonedFolder of(Folder location, ZoneId zone) {
    Folder own = location instanceof ZonedFolder zoned ? zoned.folder() : location;
    if (own instanceof ListableFolder folder) {
      return new ZonedFolder(folder, zone);
    }
    throw noDeltaTable(location);
  }

  public static TensorException noDeltaTable(Folder folder) {
    return new TensorException(folder + " is no Delta table. Remove withPartitionTimeZone.");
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
