package io.sparktensor.benchmarks;

import java.io.PrintStream;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.function.LongSupplier;

/** Times ways of doing one job in turn, and prints each against the first. */
final class Race {
  private final String title;
  private final int passes;
  private final Map<String, LongSupplier> entrants = new LinkedHashMap<>();

  Race(String title, int passes) {
    this.title = title;
    this.passes = passes;
  }

  static void printHeader(PrintStream out) {
    out.println("| job | path | MB/s, median | slowest to fastest | ratio |");
    out.println("|---|---|---|---|---|");
  }

  /** {@code pass} does the job once, and returns the bytes of tensor data that it handled. */
  Race add(String name, LongSupplier pass) {
    entrants.put(name, pass);
    return this;
  }

  /** Runs each untimed for a while first, for passes so short that the JIT is still at work. */
  Race warmUp(Duration time) {
    for (LongSupplier pass : entrants.values()) {
      long end = System.nanoTime() + time.toNanos();
      while (System.nanoTime() < end) {
        long unused = pass.getAsLong();
      }
    }
    return this;
  }

  void run(PrintStream out) {
    // The warm-up, which also shows that all of them do the same amount of work.
    Map<String, Long> bytes = new LinkedHashMap<>();
    entrants.forEach((name, pass) -> bytes.put(name, pass.getAsLong()));
    if (new HashSet<>(bytes.values()).size() != 1 || bytes.containsValue(0L)) {
      throw new IllegalStateException(title + " handled unequal or no bytes: " + bytes);
    }
    Map<String, double[]> rates = new LinkedHashMap<>();
    for (int i = 0; i < passes; i++) {
      for (Map.Entry<String, LongSupplier> entrant : entrants.entrySet()) {
        long start = System.nanoTime();
        long handled = entrant.getValue().getAsLong();
        rates.computeIfAbsent(entrant.getKey(), name -> new double[passes])[i] =
            handled * 1e3 / (System.nanoTime() - start);
      }
    }
    rates.values().forEach(Arrays::sort);
    double baseline = rates.values().iterator().next()[passes / 2];
    rates.forEach(
        (name, sorted) ->
            out.printf(
                Locale.ROOT,
                "| %s | %s | %,.0f | %,.0f to %,.0f | %.2f |%n",
                title,
                name,
                sorted[passes / 2],
                sorted[0],
                sorted[passes - 1],
                sorted[passes / 2] / baseline));
  }
}
