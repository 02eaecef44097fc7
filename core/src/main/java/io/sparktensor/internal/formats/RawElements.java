package io.sparktensor.internal.formats;

import io.sparktensor.DType;
import io.sparktensor.internal.tensor.TensorView;
import java.nio.ByteOrder;

/** Converts elements that were read from a file to the byte order and booleans that cells use. */
public final class RawElements {
  private RawElements() {}

  /** Makes a new, packed heap tensor little-endian, and its booleans 0 or 1, in place. */
  public static TensorView normalize(TensorView view, ByteOrder order) {
    byte[] bytes = view.buffer().array();
    int width = view.dtype().bytes();
    int end = view.offset() + view.byteSize();
    if (view.dtype() == DType.BOOL) {
      for (int at = view.offset(); at < end; at++) {
        bytes[at] = (byte) (bytes[at] == 0 ? 0 : 1);
      }
    } else if (order.equals(ByteOrder.BIG_ENDIAN)) {
      for (int at = view.offset(); at < end; at += width) {
        for (int low = at, high = at + width - 1; low < high; low++, high--) {
          byte swapped = bytes[low];
          bytes[low] = bytes[high];
          bytes[high] = swapped;
        }
      }
    }
    return view;
  }
}
