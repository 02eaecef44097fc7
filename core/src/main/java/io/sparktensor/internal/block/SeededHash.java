package io.sparktensor.internal.block;

/** The hash behind every seeded choice. Resume states depend on it, so it must never change. */
public final class SeededHash {
  static final long GOLDEN_RATIO = 0x9E3779B97F4A7C15L;

  // What a seed is used for, so that no two uses share their numbers.
  public static final long EXCHANGE = 1;
  public static final long SHUFFLE = 2;
  public static final long TRANSFORM = 3;
  public static final long BLOCKS = 4;
  public static final long WINDOW = 5;
  public static final long DRAW = 6;
  public static final long STRIPES = 7;
  public static final long SPLIT = 8;
  public static final long BATCHES = 9;

  private SeededHash() {}

  /** For any {@code seed}, different values give different results. */
  public static long of(long seed, long value) {
    return scramble(scramble(seed + GOLDEN_RATIO) + value * GOLDEN_RATIO);
  }

  public static long of(long seed, long use, long epoch, long value) {
    return of(of(of(seed, use), epoch), value);
  }

  /** Returns the number that stands for a key of text or bytes. */
  public static long ofBytes(byte[] bytes) {
    long hash = bytes.length;
    for (byte next : bytes) {
      hash = scramble(hash + next) + 1;
    }
    return hash;
  }

  /** SplitMix64's finalizer, a bijection. */
  public static long scramble(long bits) {
    bits = (bits ^ (bits >>> 30)) * 0xBF58476D1CE4E5B9L;
    bits = (bits ^ (bits >>> 27)) * 0x94D049BB133111EBL;
    return bits ^ (bits >>> 31);
  }
}
