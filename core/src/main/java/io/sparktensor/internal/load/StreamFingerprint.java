package io.sparktensor.internal.load;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockSchema;
import io.sparktensor.internal.block.MetadataColumn;
import io.sparktensor.internal.block.SeededHash;
import io.sparktensor.internal.column.RowSelection;

/** Identifies the rows that a stream has given so far, since the rest are not known yet. */
final class StreamFingerprint implements Epoch.Fingerprint {
  /** The polynomial of CRC-32C, with the lowest power in the highest bit. */
  private static final int POLYNOMIAL = 0x82F63B78;

  private final long schema;
  private final boolean version1;
  private long hash;
  private long rows;

  StreamFingerprint(BlockSchema schema, boolean version1) {
    this.schema = schema.codec().fingerprint();
    this.version1 = version1;
  }

  @Override
  public void add(RowSelection batch) {
    for (int i = 0; i < batch.size(); i++) {
      Block block = (Block) batch.chunk(i);
      long own = block.metadata(MetadataColumn.HASH, batch.row(i));
      hash =
          version1
              ? appended(hash, own, block.metadata(MetadataColumn.SIZE, batch.row(i)))
              : SeededHash.of(hash, own);
    }
    rows += batch.size();
  }

  @Override
  public String value() {
    return "first " + rows + " rows, " + Long.toHexString(SeededHash.of(schema, hash));
  }

  /**
   * Combines two CRCs. States of version 1 have one checksum over all records, which this extends
   * by one record's checksum and size.
   */
  private static long appended(long checksum, long own, long size) {
    int shifted = (int) checksum;
    int power = 1 << (Integer.SIZE - 1 - Byte.SIZE);
    for (long left = size; left != 0; left >>>= 1) {
      shifted = (left & 1) == 0 ? shifted : product(shifted, power);
      power = product(power, power);
    }
    return Integer.toUnsignedLong(shifted) ^ own;
  }

  private static int product(int left, int right) {
    int product = 0;
    for (; left != 0; left <<= 1) {
      product ^= right & (left >> (Integer.SIZE - 1));
      right = (right >>> 1) ^ (POLYNOMIAL & -(right & 1));
    }
    return product;
  }
}
