package io.sparktensor.spark.internal.source;

import io.sparktensor.internal.snapshot.Manifest;
import java.util.Arrays;
import java.util.Locale;
import java.util.Optional;

/** The formats of the data source. */
enum Format {
  NPY("npy"),
  NPZ("npz"),
  SAFETENSORS("safetensors"),
  ARROW("arrow|arrows|feather|ipc"),
  PARQUET("parquet|parq|pq"),
  /** Spark lists only a snapshot's manifest, since it skips the folder {@code _blocks}. */
  SNAPSHOT("(?!)");

  private final String extensions;

  Format(String extensions) {
    this.extensions = extensions;
  }

  static Optional<Format> ofFile(String name) {
    return name.equals(Manifest.FILE) ? Optional.of(SNAPSHOT) : byExtension(name);
  }

  static Optional<Format> byExtension(String path) {
    return Arrays.stream(values())
        .filter(format -> path.matches("(?is).*\\.(" + format.extensions + ")/*"))
        .findFirst();
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
