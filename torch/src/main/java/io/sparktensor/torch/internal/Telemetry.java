package io.sparktensor.torch.internal;

/** Keeps DJL from calling a cloud metadata address, which it does when its engines load. */
public final class Telemetry {
  private static final String SWITCH = "OPT_OUT_TRACKING";

  private Telemetry() {}

  /** Opts out, unless the user has chosen. This class needs no DJL. */
  public static void optOut() {
    if (System.getenv(SWITCH) == null) {
      System.getProperties().putIfAbsent(SWITCH, "true");
    }
  }
}
