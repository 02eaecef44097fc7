package io.sparktensor.internal.formats;

import java.io.IOException;
import java.util.List;

/** A file of named arrays. An array is parsed, and perhaps refused, only when it is asked for. */
public interface ArrayFile {
  List<String> names();

  StoredArray array(String name) throws IOException;
}
