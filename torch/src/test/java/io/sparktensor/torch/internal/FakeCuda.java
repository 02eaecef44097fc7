package io.sparktensor.torch.internal;

import com.sun.jna.Memory;
import com.sun.jna.Pointer;
import com.sun.jna.ptr.IntByReference;
import com.sun.jna.ptr.PointerByReference;
import io.sparktensor.internal.memory.PageableMemory;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/** A driver with one GPU that, like the real one, allocates only with a context current. */
public final class FakeCuda implements CudaDriver {
  private static final int INVALID_DEVICE = 101;
  private static final int INVALID_CONTEXT = 201;

  public final Map<Long, Long> pinned = new ConcurrentHashMap<>();
  public final AtomicInteger allocations = new AtomicInteger();
  public final Set<Thread> withContext = ConcurrentHashMap.newKeySet();
  public volatile int allocationResult;
  private final Memory text = new Memory(32);

  public boolean isPinned(long address) {
    return pinned.entrySet().stream()
        .anyMatch(
            block -> block.getKey() <= address && address < block.getKey() + block.getValue());
  }

  @Override
  public int cuInit(int flags) {
    return 0;
  }

  @Override
  public int cuDeviceGet(IntByReference device, int ordinal) {
    return ordinal == 0 ? 0 : INVALID_DEVICE;
  }

  @Override
  public int cuDevicePrimaryCtxRetain(PointerByReference context, int device) {
    context.setValue(new Pointer(1));
    return 0;
  }

  @Override
  public int cuCtxPushCurrent_v2(Pointer context) {
    withContext.add(Thread.currentThread());
    return 0;
  }

  @Override
  public int cuCtxPopCurrent_v2(PointerByReference context) {
    return withContext.remove(Thread.currentThread()) ? 0 : INVALID_CONTEXT;
  }

  @Override
  public int cuMemHostAlloc(PointerByReference address, long bytes, int flags) {
    int result = withContext.contains(Thread.currentThread()) ? allocationResult : INVALID_CONTEXT;
    if (result == 0) {
      address.setValue(new Pointer(PageableMemory.INSTANCE.allocate(bytes)));
      address.getValue().setMemory(0, bytes, (byte) 0xA5);
      pinned.put(Pointer.nativeValue(address.getValue()), bytes);
      allocations.incrementAndGet();
    }
    return result;
  }

  @Override
  public int cuMemFreeHost(Pointer address) {
    if (!withContext.contains(Thread.currentThread())
        || pinned.remove(Pointer.nativeValue(address)) == null) {
      return INVALID_CONTEXT;
    }
    PageableMemory.INSTANCE.free(Pointer.nativeValue(address));
    return 0;
  }

  @Override
  public int cuGetErrorString(int result, PointerByReference into) {
    text.setString(0, result == 2 ? "out of memory" : "invalid");
    into.setValue(text);
    return 0;
  }
}
