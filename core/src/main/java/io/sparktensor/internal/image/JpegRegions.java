package io.sparktensor.internal.image;

import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import com.sun.jna.Structure;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/** Decodes one region of a JPEG. It needs libjpeg-turbo 3, and Python has the same. */
final class JpegRegions {
  // From turbojpeg.h. A region starts at a multiple of the MCU's width, which is 8, 16 or 32.
  private static final int DECOMPRESS = 1;
  private static final int RGB = 0;
  private static final int WIDEST_MCU = 32;

  private static final Api API = Native.load(TurboJpeg.LIBRARY, Api.class);

  /** The calls that version 3 adds. */
  interface Api extends Library {
    @Nullable Pointer tj3Init(int type);

    int tj3DecompressHeader(Pointer handle, byte[] file, long size);

    int tj3SetCroppingRegion(Pointer handle, Region region);

    int tj3Decompress8(
        Pointer handle, byte[] file, long size, ByteBuffer out, int pitch, int format);

    void tj3Destroy(Pointer handle);
  }

  /** A {@code tjregion}. JNA reads only public fields of a public class. */
  @Structure.FieldOrder({"x", "y", "w", "h"})
  public static final class Region extends Structure implements Structure.ByValue {
    public int x;
    public int y;
    public int w;
    public int h;
  }

  private JpegRegions() {}

  /**
   * Writes at least the {@code needed} pixels to their places in an RGB image of the file's width.
   * It returns false if the library cannot crop a file of this subsampling.
   */
  static boolean decode(ImageFile file, Box needed, TensorView into) {
    Region region = new Region();
    region.x = Math.max(0, needed.left() - TurboJpeg.MARGIN) / WIDEST_MCU * WIDEST_MCU;
    region.y = needed.top();
    region.w = Math.min(file.width, needed.left() + needed.width() + TurboJpeg.MARGIN) - region.x;
    region.h = needed.height();
    ByteBuffer out = into.bytes().position(3 * (region.y * file.width + region.x)).slice();
    Pointer handle = API.tj3Init(DECOMPRESS);
    if (handle == null) {
      return false;
    }
    try {
      byte[] bytes = file.bytes;
      return API.tj3DecompressHeader(handle, bytes, bytes.length) == 0
          && API.tj3SetCroppingRegion(handle, region) == 0
          && API.tj3Decompress8(handle, bytes, bytes.length, out, 3 * file.width, RGB) == 0;
    } finally {
      API.tj3Destroy(handle);
    }
  }
}
