package io.sparktensor.internal.preprocess;

import io.sparktensor.TensorException;
import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Pattern;

/**
 * The small files of a model, in a local folder or on the Hugging Face Hub. It takes the variables
 * of the Hub's own client. The access token goes only to the Hub's host, and into no message.
 */
final class HubFiles {
  private static final Pattern NAME = Pattern.compile("(\\w[\\w.-]*/)?\\w[\\w.-]*");
  private static final int MAX_REDIRECTS = 5;
  private static final int TIMEOUT_MILLIS = 60_000;

  private final String name;
  private final Map<String, String> environment;

  HubFiles(String name, Map<String, String> environment) {
    this.name = name;
    this.environment = environment;
  }

  String name() {
    return name;
  }

  /** Returns a file's text, or nothing if the model has no such file. */
  Optional<String> read(String file) {
    try {
      if (Files.isDirectory(Path.of(name))) {
        return local(Path.of(name, file));
      }
      if (!NAME.matcher(name).matches()) {
        throw new IOException("there is no such folder");
      }
      String offline = environment.getOrDefault("HF_HUB_OFFLINE", "").toLowerCase(Locale.ROOT);
      return Set.of("1", "on", "yes", "true").contains(offline) ? cached(file) : fetched(file);
    } catch (IOException e) {
      throw new TensorException(
          "Cannot load the tokenizer \"%s\": %s. Give a name on the Hugging Face Hub, with HF_TOKEN set if it is private, or a folder on the driver."
              .formatted(name, e.getMessage()),
          e);
    }
  }

  private static Optional<String> local(Path file) throws IOException {
    return Files.exists(file) ? Optional.of(Files.readString(file)) : Optional.empty();
  }

  private String home() {
    String cache =
        environment.getOrDefault("XDG_CACHE_HOME", System.getProperty("user.home") + "/.cache");
    return environment.getOrDefault("HF_HOME", cache + "/huggingface");
  }

  private Optional<String> cached(String file) throws IOException {
    String cache = environment.getOrDefault("HF_HUB_CACHE", home() + "/hub");
    Path model = Path.of(cache, "models--" + name.replace("/", "--"));
    String commit =
        local(model.resolve("refs/main"))
            .orElseThrow(() -> new IOException("HF_HUB_OFFLINE is set, and it is not in " + cache));
    return local(model.resolve("snapshots").resolve(commit.strip()).resolve(file));
  }

  private Optional<String> fetched(String file) throws IOException {
    String endpoint = environment.getOrDefault("HF_ENDPOINT", "https://huggingface.co");
    URI first =
        URI.create("%s/%s/resolve/main/%s".formatted(endpoint.replaceAll("/+$", ""), name, file));
    String token = token();
    URI address = first;
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      if (!(address.toURL().openConnection() instanceof HttpURLConnection connection)) {
        break;
      }
      try {
        connection.setInstanceFollowRedirects(false);
        connection.setConnectTimeout(TIMEOUT_MILLIS);
        connection.setReadTimeout(TIMEOUT_MILLIS);
        if (!token.isEmpty()
            && Objects.equals(address.getScheme(), first.getScheme())
            && Objects.equals(address.getAuthority(), first.getAuthority())) {
          connection.setRequestProperty("Authorization", "Bearer " + token);
        }
        int status = connection.getResponseCode();
        String location = connection.getHeaderField("Location");
        if (status == HttpURLConnection.HTTP_NOT_FOUND) {
          return Optional.empty();
        } else if (status == HttpURLConnection.HTTP_OK) {
          try (InputStream body = connection.getInputStream()) {
            return Optional.of(new String(body.readAllBytes(), StandardCharsets.UTF_8));
          }
        } else if (status / 100 != 3 || location == null) {
          throw new IOException("the Hub answers %d for %s".formatted(status, file));
        }
        address = address.resolve(location);
      } finally {
        connection.disconnect();
      }
    }
    throw new IOException("the redirects for %s lead to no file".formatted(file));
  }

  private String token() throws IOException {
    String given = environment.get("HF_TOKEN");
    String token = (given == null ? local(Path.of(home(), "token")).orElse("") : given).strip();
    // The JDK would quote such a header in its own error.
    if (token.chars().anyMatch(Character::isISOControl)) {
      throw new IOException("the access token has a control character");
    }
    return token;
  }
}
