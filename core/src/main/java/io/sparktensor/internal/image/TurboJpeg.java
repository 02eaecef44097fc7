package io.sparktensor.internal.image;

import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.NativeLong;
import com.sun.jna.Pointer;
import io.sparktensor.DType;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.View;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/** Decodes with libjpeg-turbo, where the machine has its library and the class path has JNA. */
final class TurboJpeg {
  // From turbojpeg.h.
  private static final int RGB = 0;
  private static final int ACCURATE_DCT = 4096;
  private static final int STOP_ON_WARNING = 8192;
  private static final int LIMIT_SCANS = 32768;

  private static final @Nullable Api API = load();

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

    int tjDestroy(Pointer handle);
  }

  private TurboJpeg() {}

  private static @Nullable Api load() {
    try {
      return Binding.load();
    } catch (LinkageError absent) {
      LoggerFactory.getLogger(TurboJpeg.class)
          .info(
              "JPEGs are decoded by ImageIO, since libjpeg-turbo does not load: {}",
              absent.toString());
      return null;
    }
  }

  /**
   * Returns RGB at 1/2, 1/4 or 1/8 of the size, rounded up, or in full. It returns null for a file
   * that it has any doubt about, so that ImageIO alone says what is damage.
   */
  static @Nullable View decode(ImageFile file, int reduction) {
    if (API == null) {
      return null;
    }
    int height = (file.height + reduction - 1) / reduction;
    int width = (file.width + reduction - 1) / reduction;
    View pixels = Cells.allocate(DType.UINT8, new int[] {height, width, 3});
    return Binding.decode(API, file.bytes, pixels) ? pixels : null;
  }

  /** All that links to JNA. */
  private static final class Binding {
    static Api load() {
      return Native.load("turbojpeg", Api.class);
    }

    static boolean decode(Api api, byte[] file, View into) {
      Pointer handle = api.tjInitDecompress();
      if (handle == null) {
        return false;
      }
      try {
        int flags = ACCURATE_DCT | STOP_ON_WARNING | LIMIT_SCANS;
        NativeLong size = new NativeLong(file.length);
        int[] shape = into.shape();
        return api.tjDecompress2(
                handle, file, size, into.bytes(), shape[1], 0, shape[0], RGB, flags)
            == 0;
      } finally {
        api.tjDestroy(handle);
      }
    }
  }
}
