package io.sparktensor.internal.tensor;

/** Prints a tensor on one short line, leaving out the middle of long axes as NumPy does. */
public final class Printer {
  private static final int PRINT_ALL_UP_TO = 16;
  private static final int EDGE = 2;
  private static final int MAX_CHARS = 160;

  private Printer() {}

  public static String print(TensorView view) {
    StringBuilder text = new StringBuilder().append(view).append(' ');
    if (view.size() == 0) {
      return text.append("[]").toString();
    }
    append(view, view.size() > PRINT_ALL_UP_TO, text);
    return text.toString();
  }

  private static void append(TensorView view, boolean shorten, StringBuilder text) {
    if (view.rank() == 0) {
      text.append(Elements.box(view));
      return;
    }
    int length = view.shape()[0];
    text.append('[');
    int i = 0;
    while (i < length) {
      text.append(i == 0 ? "" : ", ");
      if (shorten && i > 0 && text.length() > MAX_CHARS) {
        text.append("...");
        break;
      }
      if (shorten && i == EDGE && length > 2 * EDGE) {
        text.append("..., ");
        i = length - EDGE;
      }
      append(view.at(i++), shorten, text);
    }
    text.append(']');
  }
}
