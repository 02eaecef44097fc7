package io.sparktensor.internal.block;

import java.util.Locale;

/** The int64 columns that a loader adds after the user's, when rows become blocks. */
public enum MetadataColumn {
  /** Identifies a row: a hash of its key if there is one, else its partition and position. */
  ID,
  /** A hash of its values, for the fingerprint in a state. */
  HASH,
  /** Its size as a Spark row, which decides the order of a shuffle buffer. */
  SIZE,
  /** Its number of elements, by which an element budget batches it. */
  ELEMENTS;

  String columnName() {
    return "__spark_tensor_" + name().toLowerCase(Locale.ROOT);
  }
}
