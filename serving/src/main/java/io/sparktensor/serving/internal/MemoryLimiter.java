package io.sparktensor.serving.internal;

import org.eclipse.jetty.http.HttpStatus;

/** Limits the bytes that the bodies and answers of all requests take together. */
final class MemoryLimiter {
  /** Each request's first bytes are not counted, so large requests never lock small ones out. */
  private static final int FREE_BYTES = 64 << 10;

  final long capacity;
  private long used;

  MemoryLimiter(long capacity) {
    this.capacity = capacity;
  }

  static RequestException exhausted() {
    return new RequestException(
        HttpStatus.TOO_MANY_REQUESTS_429,
        "The requests under way take all the memory that they may. Try again later.");
  }

  /** The bytes that one request holds. */
  final class Claim {
    private long held;

    /**
     * Raises the claim to {@code bytes}. If there is no room, releases it and returns false. A
     * request that is alone always gets room.
     */
    boolean growTo(long bytes) {
      synchronized (MemoryLimiter.this) {
        long wanted = Math.max(0, bytes - FREE_BYTES);
        if (wanted > held && used > held && used - held + wanted > capacity) {
          shrinkTo(0);
          return false;
        }
        hold(Math.max(held, wanted));
        return true;
      }
    }

    void shrinkTo(long bytes) {
      synchronized (MemoryLimiter.this) {
        hold(Math.min(held, Math.max(0, bytes - FREE_BYTES)));
      }
    }

    private void hold(long bytes) {
      used += bytes - held;
      held = bytes;
    }
  }
}
