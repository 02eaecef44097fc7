package io.sparktensor.internal.memory;

import io.sparktensor.TensorException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashSet;
import java.util.Iterator;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.ForeignAllocation;
import org.apache.arrow.memory.OutOfMemoryException;
import org.jspecify.annotations.Nullable;

/** Reuses native buffers. Arrow's allocator counts their bytes and enforces the limit. */
public final class BufferPool implements AutoCloseable {
  private static final int SMALLEST = 4096;
  private static final AtomicLong TOTAL_BYTES = new AtomicLong();

  private final BufferAllocator allocator;
  private final HostMemory memory;
  private final Deque<Buffer> idle = new ArrayDeque<>();
  private final Set<Buffer> lent = new HashSet<>();
  private long idleBytes;
  private long lentBytes;
  private long peakBytes;
  private boolean draining;
  private boolean closed;

  /** One buffer, as Arrow sees it and as little-endian bytes. Its contents start out arbitrary. */
  public final class Buffer {
    private int holders;
    private final ArrowBuf arrow;
    private final ByteBuffer bytes;

    private Buffer(ArrowBuf arrow, int capacity) {
      this.arrow = arrow;
      this.bytes = arrow.nioBuffer(0, capacity).order(ByteOrder.LITTLE_ENDIAN);
    }

    public ArrowBuf arrow() {
      return arrow;
    }

    public ByteBuffer bytes() {
      return bytes;
    }

    /** Keeps the buffer until one more {@link #release}. It is acquired with one holder. */
    public void retain() {
      synchronized (BufferPool.this) {
        holders++;
      }
    }

    public void release() {
      takeBack(this);
    }
  }

  public BufferPool(BufferAllocator allocator, HostMemory memory) {
    this.allocator = allocator;
    this.memory = memory;
  }

  /** Returns the bytes that all pools of this JVM hold. */
  public static long totalBytes() {
    return TOTAL_BYTES.get();
  }

  static void count(long bytes) {
    TOTAL_BYTES.addAndGet(bytes);
  }

  public synchronized Buffer acquire(int bytes) {
    if (closed) {
      throw new TensorException(
          "The loader or task that owns these buffers has ended. Use it only while it runs.");
    }
    int capacity = sizeClass(bytes);
    Buffer buffer = takeIdle(capacity);
    if (buffer == null) {
      // Sizes drift with ragged data. Buffers of the old sizes must not pile up.
      while (!idle.isEmpty() && (idleBytes > peakBytes || capacity > allocator.getHeadroom())) {
        Buffer oldest = idle.removeLast();
        idleBytes -= oldest.bytes.capacity();
        oldest.arrow.close();
      }
      buffer = allocate(capacity);
    }
    buffer.holders = 1;
    lent.add(buffer);
    lentBytes += buffer.bytes.capacity();
    peakBytes = Math.max(peakBytes, lentBytes);
    return buffer;
  }

  private synchronized void takeBack(Buffer buffer) {
    if (--buffer.holders > 0 || !lent.remove(buffer)) {
      return;
    }
    lentBytes -= buffer.bytes.capacity();
    if (draining || buffer.arrow.refCnt() > 1) {
      // If a user's Arrow vector still shares it, it must keep its contents.
      buffer.arrow.close();
    } else {
      idle.addFirst(buffer);
      idleBytes += buffer.bytes.capacity();
    }
  }

  /** Stops reusing buffers, so that each is freed on release. Returns the bytes still lent. */
  public synchronized long drain() {
    draining = true;
    trim();
    return lentBytes;
  }

  /** Frees the buffers that are not lent. */
  public synchronized void trim() {
    idle.forEach(buffer -> buffer.arrow.close());
    idle.clear();
    idleBytes = 0;
  }

  /** Frees every buffer, lent or not. Nothing may be reading them. */
  @Override
  public synchronized void close() {
    closed = true;
    trim();
    lent.forEach(buffer -> buffer.arrow.close());
    lent.clear();
  }

  /** Rounds up by at most an eighth, so that batches of similar size share buffers. */
  private static int sizeClass(int bytes) {
    long step = Math.max(SMALLEST, Integer.highestOneBit(bytes) / 8);
    return (int) Math.min((Math.max(bytes, 1) + step - 1) / step * step, Integer.MAX_VALUE);
  }

  private @Nullable Buffer takeIdle(int capacity) {
    for (Iterator<Buffer> buffers = idle.iterator(); buffers.hasNext(); ) {
      Buffer buffer = buffers.next();
      if (buffer.bytes.capacity() >= capacity && buffer.bytes.capacity() / 2 < capacity) {
        buffers.remove();
        idleBytes -= buffer.bytes.capacity();
        return buffer;
      }
    }
    return null;
  }

  private Buffer allocate(int capacity) {
    long address = memory.allocate(capacity);
    ForeignAllocation allocation =
        new ForeignAllocation(capacity, address) {
          @Override
          protected void release0() {
            count(-capacity);
            memory.free(address);
          }
        };
    try {
      ArrowBuf arrow = allocator.wrapForeignAllocation(allocation);
      count(capacity);
      return new Buffer(arrow, capacity);
    } catch (OutOfMemoryException e) {
      memory.free(address);
      throw new TensorException(
          "A buffer of %d bytes would take this task past its limit of %d bytes of native memory. Use smaller batches or less prefetch, or raise spark.tensor.maxTaskMemory."
              .formatted(capacity, allocator.getLimit()),
          e);
    }
  }
}
