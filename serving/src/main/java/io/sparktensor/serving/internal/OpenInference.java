package io.sparktensor.serving.internal;

import io.sparktensor.ml.SavedModel;
import java.io.IOException;
import org.eclipse.jetty.server.Request;
import org.jspecify.annotations.Nullable;

/**
 * Inference by the Open Inference Protocol.
 *
 * @param embedder null unless it is an embedding model, which then gets its default prompt
 */
record OpenInference(SavedModel model, String name, @Nullable Embedder embedder)
    implements Protocol {
  @Override
  public Call parse(Request request, byte[] body) throws IOException {
    InferRequest parsed =
        InferRequest.parse(model, body, request.getHeaders().get(Reply.HEADER_LENGTH));
    return new Call(
        embedder == null ? parsed.rows() : embedder.ids(parsed.rows(), embedder.defaultPrompt()),
        InferResponse.bytesPerRow(model, parsed),
        results -> InferResponse.write(name, parsed, RaggedLengths.padded(model, results)));
  }

  @Override
  public Reply error(RequestException refusal) throws IOException {
    return Reply.error(refusal.status, String.valueOf(refusal.getMessage()));
  }
}
