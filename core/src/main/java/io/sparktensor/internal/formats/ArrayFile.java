package io.sparktensor.internal.formats;

import java.io.IOException;
import java.util.List;

/**
 * The arrays of a file, by name. An array is looked at, and perhaps refused, only when asked for.
 */
public interface ArrayFile {
  List<String> names();

  StoredArray array(String name) throws IOException;
}
