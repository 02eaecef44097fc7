package io.sparktensor.internal.image;

import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import com.sun.jna.NativeLong;
import com.sun.jna.Pointer;
import io.sparktensor.DType;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.Lease;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Decodes with libjpeg-turbo, where the machine has its library and the class path has JNA. */
final class TurboJpeg {
  // From turbojpeg.h.
  private static final int RGB = 0;
  private static final int ACCURATE_DCT = 4096;
  private static final int STOP_ON_WARNING = 8192;
  private static final int LIMIT_SCANS = 32768;
  private static final int WARNING = 0;

  static final String LIBRARY = "turbojpeg";

  /** A pixel's colour is interpolated from up to so many pixels on each side. */
  static final int MARGIN = 2;

  /** JNA would copy an array in and out, and the heap takes arrays of this size badly. */
  private static final ThreadLocal<ByteBuffer> SCRATCH =
      ThreadLocal.withInitial(() -> ByteBuffer.allocateDirect(0));

  private static final int MAX_SCRATCH_BYTES = 4 << 20;
  private static final Logger LOG = LoggerFactory.getLogger(TurboJpeg.class);
  private static final AtomicBoolean WARNED = new AtomicBoolean();
  private static final @Nullable Api API = load();
  private static final boolean TELLS_WARNINGS = API != null && Binding.has("tjGetErrorCode");
  static final boolean DECODES_REGIONS = API != null && Binding.has("tj3SetCroppingRegion");

  /** The calls of version 2, which version 3 keeps. */
  interface Api extends Library {
    @Nullable Pointer tjInitDecompress();

    int tjDecompress2(
        Pointer handle,
        byte[] file,
        NativeLong size,
        ByteBuffer out,
        int width,
        int pitch,
        int height,
        int format,
        int flags);

    int tjGetErrorCode(Pointer handle);

    int tjDestroy(Pointer handle);
  }

  private TurboJpeg() {}

  private static @Nullable Api load() {
    try {
      return Binding.load();
    } catch (LinkageError absent) {
      LOG.info(
          "JPEGs are decoded by ImageIO, since libjpeg-turbo does not load: {}", absent.toString());
      return null;
    }
  }

  /**
   * Returns RGB at 1/2, 1/4 or 1/8 of the size, rounded up, or in full. It returns null for a file
   * that it has any doubt about, so that ImageIO alone decides which files are damaged.
   *
   * @param temporary whether the result need last only until this thread's next call
   */
  static @Nullable TensorView decode(ImageFile file, int reduction, boolean temporary) {
    if (API == null) {
      if (reduction > 1 && !WARNED.getAndSet(true)) {
        LOG.warn(
            "JPEGs are decoded in full, whatever the reducing gap, so their pixels differ a little from those of a reduced decoding. Install libjpeg-turbo here, with JNA on the class path.");
      }
      return null;
    }
    int height = (file.height + reduction - 1) / reduction;
    int width = (file.width + reduction - 1) / reduction;
    TensorView pixels = allocate(height, width, temporary);
    return Binding.decode(API, file.bytes, pixels, true) ? pixels : null;
  }

  /**
   * Returns temporary pixels with no reduction, or null as {@link #decode} does. If the file is
   * known to be intact, they end after the {@code needed} ones, and the others may be arbitrary.
   */
  static @Nullable TensorView partly(ImageFile file, Box needed) {
    boolean isWhole = needed.equals(Box.whole(file.height, file.width));
    if (API == null || !TELLS_WARNINGS || file.heightAt == 0 || isWhole) {
      return decode(file, 1, true);
    }
    Fingerprint fingerprint = new Fingerprint(file.bytes);
    if (!fingerprint.isIntact()) {
      TensorView whole = decode(file, 1, true);
      if (whole != null) {
        fingerprint.markIntact();
      }
      return whole;
    }
    int rows = needed.top() + needed.height();
    if (DECODES_REGIONS) {
      TensorView pixels = allocate(rows, file.width, true);
      if (JpegRegions.decode(file, needed, pixels)) {
        return pixels;
      }
    }
    return downTo(file, rows);
  }

  /** Returns an intact file's first rows. Given a lower height, the decoder stops there. */
  static @Nullable TensorView downTo(ImageFile file, int rows) {
    int height = Math.min(rows + MARGIN, file.height);
    byte[] shorter = file.bytes.clone();
    ByteBuffer.wrap(shorter).putShort(file.heightAt, (short) height);
    TensorView pixels = allocate(height, file.width, true);
    int[] shape = {rows, file.width, 3};
    return API != null && Binding.decode(API, shorter, pixels, false)
        ? pixels.region(0, shape)
        : null;
  }

  private static TensorView allocate(int height, int width, boolean temporary) {
    int[] shape = {height, width, 3};
    int size = Shapes.size(DType.UINT8, shape);
    if (!temporary || size >= MAX_SCRATCH_BYTES) {
      return Cells.allocate(DType.UINT8, shape);
    }
    if (SCRATCH.get().capacity() <= size) {
      SCRATCH.set(ByteBuffer.allocateDirect(Math.min(MAX_SCRATCH_BYTES, 2 * size)));
    }
    // libjpeg-turbo bypasses the processor's cache for a row at a multiple of 32, hence the offset.
    return new TensorView(DType.UINT8, shape, SCRATCH.get(), 1, Lease.FOREVER);
  }

  /** The code that links to JNA is apart, so that the outer class loads without it. */
  private static final class Binding {
    static Api load() {
      return Native.load(LIBRARY, Api.class);
    }

    /** Older versions lack some calls. */
    static boolean has(String call) {
      try {
        NativeLibrary.getInstance(LIBRARY).getFunction(call);
        return true;
      } catch (UnsatisfiedLinkError absent) {
        return false;
      }
    }

    static boolean decode(Api api, byte[] file, TensorView into, boolean strict) {
      Pointer handle = api.tjInitDecompress();
      if (handle == null) {
        return false;
      }
      try {
        int flags = ACCURATE_DCT | LIMIT_SCANS | (strict ? STOP_ON_WARNING : 0);
        NativeLong size = new NativeLong(file.length);
        int[] shape = into.shape();
        int status =
            api.tjDecompress2(handle, file, size, into.bytes(), shape[1], 0, shape[0], RGB, flags);
        return status == 0 || (!strict && api.tjGetErrorCode(handle) == WARNING);
      } finally {
        api.tjDestroy(handle);
      }
    }
  }
}
