package io.sparktensor.torch.internal;

/**
 * Picks the build of the tokenizers library that is in DJL's jar. On a machine with a GPU, DJL
 * would download another.
 */
final class RustFlavor {
  private static final String SETTING = "RUST_FLAVOR";

  private RustFlavor() {}

  /** Does nothing if the user has chosen. */
  static void useBundled() {
    if (System.getenv(SETTING) == null) {
      System.getProperties().putIfAbsent(SETTING, "cpu");
    }
  }
}
