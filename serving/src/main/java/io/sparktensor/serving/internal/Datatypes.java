package io.sparktensor.serving.internal;

import io.sparktensor.ml.Port;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Stream;

/** The protocol's names for types and shapes. */
final class Datatypes {
  private Datatypes() {}

  static String of(Port port) {
    return port.spec().isEmpty()
        ? "BYTES"
        : port.dtype().replace("bfloat", "bf").replace("float", "fp").toUpperCase(Locale.ROOT);
  }

  static List<Integer> shape(Port port, int rows) {
    return Stream.concat(Stream.of(rows), port.shape().stream()).toList();
  }

  static Map<String, Object> describe(Port port) {
    return new LinkedHashMap<>(
        Map.of("name", port.name(), "datatype", of(port), "shape", shape(port, -1)));
  }
}
