package io.sparktensor.internal.preprocess;

import io.sparktensor.TensorException;
import java.nio.charset.StandardCharsets;
import java.util.zip.CRC32;
import org.jspecify.annotations.Nullable;

/**
 * Replaces a category by the CRC-32 of its text, modulo the buckets.
 *
 * @param keepUnknown whether a null gives the number of buckets
 */
public record Hash(String input, String output, int buckets, boolean keepUnknown)
    implements CategoryEncoder {
  public Hash {
    if (buckets < 1 || buckets == Integer.MAX_VALUE) {
      throw new TensorException(
          "Cannot hash column \"%s\" into %d buckets. Give from 1 to %d."
              .formatted(input, buckets, Integer.MAX_VALUE - 1));
    }
  }

  @Override
  public int cardinality() {
    return buckets + (keepUnknown ? 1 : 0);
  }

  @Override
  public long code(@Nullable Object value) {
    if (value == null) {
      if (!keepUnknown) {
        throw new TensorException(
            "Column \"%s\" has a null. Impute it, or fit with keepUnknown.".formatted(input));
      }
      return buckets;
    }
    Encode.Kind.of(input, value);
    CRC32 crc = new CRC32();
    crc.update(Encode.key(value).getBytes(StandardCharsets.UTF_8));
    return crc.getValue() % buckets;
  }
}
