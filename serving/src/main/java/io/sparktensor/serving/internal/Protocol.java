package io.sparktensor.serving.internal;

import io.sparktensor.Batch;
import java.io.IOException;
import org.eclipse.jetty.server.Request;

/** How one API spells a request for the model, its answer and its errors. */
interface Protocol {
  Call parse(Request request, byte[] body) throws IOException;

  Reply error(RequestException refusal) throws IOException;

  /**
   * A request that has been checked.
   *
   * @param rows what the loaded model takes
   * @param bytesPerRow an estimate of the answer's size
   */
  record Call(Batch rows, long bytesPerRow, Answer answer) {}

  /** Writes the model's results. */
  interface Answer {
    Reply of(Batch results) throws IOException;
  }
}
