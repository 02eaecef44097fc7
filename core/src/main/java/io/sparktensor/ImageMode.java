package io.sparktensor;

import java.util.Locale;

/** The channels that {@link Images#decode} returns. All modes but {@link #UNCHANGED} give uint8. */
public enum ImageMode {
  GRAY,
  GRAY_ALPHA,
  RGB,
  RGBA,
  /** The file's own channels, and uint16 for a 16-bit PNG. Palettes and CMYK become RGB or RGBA. */
  UNCHANGED,
  /** One channel with the palette's indices or the grey values, as in a mask of class ids. */
  INDEX;

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
