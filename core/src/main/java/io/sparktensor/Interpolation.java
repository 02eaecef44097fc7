package io.sparktensor;

import java.util.Locale;

/** How {@link Images#resize} computes a pixel. These are Pillow's filters of the same names. */
public enum Interpolation {
  /** Copies one pixel, and so suits masks of labels. */
  NEAREST,
  BILINEAR,
  BICUBIC;

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
