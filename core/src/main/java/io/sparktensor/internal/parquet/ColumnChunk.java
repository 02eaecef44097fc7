package io.sparktensor.internal.parquet;

import io.sparktensor.TensorException;
import io.sparktensor.internal.formats.CorruptFile;
import org.apache.parquet.hadoop.metadata.CompressionCodecName;

/**
 * Where one leaf column of one row group lies in its file.
 *
 * @param entries the number of values and nulls in all its pages
 */
public record ColumnChunk(
    long start,
    long storedBytes,
    long uncompressedBytes,
    long entries,
    CompressionCodecName codec) {
  public static TensorException encrypted() {
    return new TensorException("It is encrypted. Read it with Spark's own parquet format.");
  }

  public void requireInside(long fileSize) {
    CorruptFile.check(
        start >= 0 && storedBytes >= 0 && storedBytes <= fileSize - start,
        "its footer promises more bytes than it holds");
  }
}
