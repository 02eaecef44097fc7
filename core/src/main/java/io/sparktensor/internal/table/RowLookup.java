package io.sparktensor.internal.table;

/**
 * Finds the rows of a stretch of a {@link RowSet} by their positions in it, in a few steps each. It
 * takes about three bits for each row that the stretch covers, where a list would take 32 for each
 * that is kept.
 */
public final class RowLookup {
  /** At {@code 8 * bits + n}, the place of a byte's set bit number n. */
  private static final byte[] IN_BYTE = new byte[256 * Byte.SIZE];

  static {
    for (int bits = 0; bits < 256; bits++) {
      for (int rest = bits, n = 0; rest != 0; rest &= rest - 1, n++) {
        IN_BYTE[Byte.SIZE * bits + n] = (byte) Integer.numberOfTrailingZeros(rest);
      }
    }
  }

  private final int firstRow;

  /** Each has a bit for 32 rows, and in its high half the number of kept rows before those. */
  private final long[] cells;

  /** The cell in which each short range of positions starts, which saves a search. */
  private final int[] guide;

  private final int guideShift;

  /** Takes a bit for each row from {@code firstRow} on. At least one is set. */
  RowLookup(int firstRow, long[] words) {
    this.firstRow = firstRow;
    int count = 2 * words.length;
    cells = new long[count + 1];
    int kept = 0;
    for (int cell = 0; cell < count; cell++) {
      int bits = (int) (words[cell / 2] >>> (cell % 2 * Integer.SIZE));
      cells[cell] = (long) kept << Integer.SIZE | Integer.toUnsignedLong(bits);
      kept += Integer.bitCount(bits);
    }
    cells[count] = (long) kept << Integer.SIZE;
    guideShift = Integer.numberOfTrailingZeros(Integer.highestOneBit(Math.max(1, kept / count)));
    guide = new int[((kept - 1) >> guideShift) + 1];
    for (int range = 0, cell = 0; range < guide.length; range++) {
      cell = guide[range] = cellOf(range << guideShift, cell);
    }
  }

  private int before(int cell) {
    return (int) (cells[cell] >>> Integer.SIZE);
  }

  private int cellOf(int position, int from) {
    // One step is so common that a branch for it would often be mispredicted.
    int cell = from + ((before(from + 1) - 1 - position) >>> (Integer.SIZE - 1));
    while (before(cell + 1) <= position) {
      cell++;
    }
    return cell;
  }

  /** Returns the next row after one that is not the stretch's last, sooner than {@link #row}. */
  public int after(int row) {
    int next = row + 1 - firstRow;
    int cell = next / Integer.SIZE;
    int bits = (int) cells[cell] & (-1 << (next % Integer.SIZE));
    while (bits == 0) {
      bits = (int) cells[++cell];
    }
    return firstRow + cell * Integer.SIZE + Integer.numberOfTrailingZeros(bits);
  }

  /** Returns the row at a position, counted from the start of the stretch. */
  public int row(int position) {
    int cell = cellOf(position, guide[position >> guideShift]);
    int bits = (int) cells[cell];
    int rank = position - before(cell);
    // Counts the bytes whose set bits all come before the wanted one.
    int bytes = 3;
    for (int mask = 0xFF; mask != -1; mask = mask << Byte.SIZE | 0xFF) {
      bytes -= (rank - Integer.bitCount(bits & mask)) >>> (Integer.SIZE - 1);
    }
    int skipped = bytes * Byte.SIZE;
    rank -= Integer.bitCount(bits & ((1 << skipped) - 1));
    int inByte = IN_BYTE[Byte.SIZE * (bits >>> skipped & 0xFF) + rank];
    return firstRow + cell * Integer.SIZE + skipped + inByte;
  }
}
