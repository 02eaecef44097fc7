package io.sparktensor.internal.preprocess;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class HubFilesTest {
  /** Answers with the request's Authorization header, or as the file's name says. */
  private static HttpServer server(String elsewhere) throws IOException {
    HttpServer server =
        HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
    server.createContext(
        "/",
        exchange -> {
          String file = exchange.getRequestURI().getPath().replace("/a/b/resolve/main/", "");
          int status =
              Map.of("moved", 302, "near", 307, "absent", 404, "gated", 401)
                  .getOrDefault(file, 200);
          String sent = String.valueOf(exchange.getRequestHeaders().getFirst("Authorization"));
          exchange.getResponseHeaders().add("Location", (status == 302 ? elsewhere : "") + "/x");
          exchange.sendResponseHeaders(status, 0);
          exchange.getResponseBody().write(sent.getBytes(StandardCharsets.UTF_8));
          exchange.close();
        });
    server.start();
    return server;
  }

  private static String address(HttpServer server) {
    return "http://localhost:" + server.getAddress().getPort();
  }

  @Test
  void theAccessTokenGoesOnlyToTheHub() throws IOException {
    HttpServer store = server("");
    HttpServer hub = server(address(store));
    try {
      HubFiles files =
          new HubFiles("a/b", Map.of("HF_ENDPOINT", address(hub), "HF_TOKEN", "secret"));
      assertThat(files.read("near")).contains("Bearer secret");
      assertThat(files.read("moved")).contains("null");
      assertThat(files.read("absent")).isEmpty();
      assertThatThrownBy(() -> files.read("gated"))
          .hasMessageContaining("answers 401")
          .hasMessageNotContaining("secret");
    } finally {
      hub.stop(0);
      store.stop(0);
    }
  }

  @Test
  void offlineItReadsPythonsCache(@TempDir Path home) throws IOException {
    HubFiles files = new HubFiles("a/b", Map.of("HF_HUB_OFFLINE", "1", "HF_HOME", home.toString()));
    assertThatThrownBy(() -> files.read("f")).hasMessageContaining("HF_HUB_OFFLINE is set");
    Path model = home.resolve("hub/models--a--b");
    Files.writeString(Files.createDirectories(model.resolve("refs")).resolve("main"), "c0");
    Files.writeString(Files.createDirectories(model.resolve("snapshots/c0")).resolve("f"), "text");
    assertThat(files.read("f")).contains("text");
  }
}
