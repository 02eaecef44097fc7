package io.sparktensor.internal.block;

import java.util.Locale;

/** What is noted of each row as it enters, in int64 columns after the user's. */
public enum MetadataColumn {
  /**
   * Says which row it is wherever it goes: a hash of its key if there is one, else its position.
   */
  ID,
  /** A hash of its values, for the fingerprint in a state. */
  HASH,
  /** Its size as the engine's record. That decides the order of a shuffle buffer. */
  SIZE,
  /** The length by which a budget batches it. */
  ELEMENTS;

  String columnName() {
    return "__spark_tensor_" + name().toLowerCase(Locale.ROOT);
  }
}
