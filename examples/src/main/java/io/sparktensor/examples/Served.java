package io.sparktensor.examples;

import io.sparktensor.ml.SavedModel;
import io.sparktensor.serving.ModelServer;
import io.sparktensor.serving.ServerOptions;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Path;

/** Starts a server in this JVM, as {@code bin/serve} would, and sends it one request. */
final class Served {
  private Served() {}

  static String ask(Path folder, String request) throws IOException, InterruptedException {
    try (ModelServer server =
        ModelServer.start(SavedModel.load(folder), ServerOptions.of("model", 0))) {
      URI infer = URI.create("http://127.0.0.1:" + server.port() + "/v2/models/model/infer");
      String answer =
          HttpClient.newHttpClient()
              .send(
                  HttpRequest.newBuilder(infer)
                      .POST(HttpRequest.BodyPublishers.ofString(request))
                      .build(),
                  HttpResponse.BodyHandlers.ofString())
              .body();
      System.out.println("The server's answer: " + answer);
      return answer;
    }
  }
}
