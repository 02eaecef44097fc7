package io.sparktensor.internal.image;

/** A rectangle of pixels. */
record Box(int top, int left, int height, int width) {
  static Box whole(int height, int width) {
    return new Box(0, 0, height, width);
  }

  /** Returns a rectangle that is given within this one, as one within the whole image. */
  Box inner(Box box) {
    return new Box(top + box.top, left + box.left, box.height, box.width);
  }
}
