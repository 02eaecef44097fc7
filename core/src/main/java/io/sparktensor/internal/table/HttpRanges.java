package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import java.io.IOException;
import java.net.ConnectException;
import java.net.SocketException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpHeaders;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.net.http.HttpTimeoutException;
import java.nio.ByteBuffer;
import java.nio.file.NoSuchFileException;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CancellationException;
import java.util.concurrent.Flow;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.net.ssl.SSLException;
import org.jspecify.annotations.Nullable;

/**
 * Reads parts of a file over HTTP. It sends only GET, since a URL is signed for one method. Its
 * failures are those that {@link Retries} tells apart, and none has the URL in it.
 */
final class HttpRanges {
  private static final Duration SILENCE = Duration.ofSeconds(30);
  private static final Pattern RANGE =
      Pattern.compile("(?i)bytes (\\d{1,18})-(\\d{1,18})/(\\d{1,18})");

  /** With HTTP/1.1, each block that is being fetched has a connection of its own. */
  private static final HttpClient CLIENT =
      HttpClient.newBuilder()
          .version(HttpClient.Version.HTTP_1_1)
          .followRedirects(HttpClient.Redirect.NORMAL)
          .connectTimeout(SILENCE)
          .build();

  /**
   * The file that an answer is part of.
   *
   * @param tag its ETag, or else the time of its last change, or else empty
   */
  record Version(long size, String tag, boolean isETag) {}

  private HttpRanges() {}

  /** Fills part of an array, unless the file now ends before the range does. */
  static Version read(URI url, long position, byte[] into, int offset, int length)
      throws IOException {
    HttpRequest request =
        HttpRequest.newBuilder(url)
            .header("Range", "bytes=" + position + "-" + (position + length - 1))
            .header("Accept-Encoding", "identity")
            .timeout(SILENCE)
            .build();
    try (Body body = new Body()) {
      HttpResponse<Flow.Publisher<List<ByteBuffer>>> response = send(request);
      response.body().subscribe(body);
      Version version = version(response, position, length);
      if (position + length <= version.size()) {
        body.copyTo(ByteBuffer.wrap(into, offset, length));
      }
      return version;
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new CancellationException("The loader is closed.");
    }
  }

  /** Returns once the headers are there. The client's own messages may quote a URL. */
  private static HttpResponse<Flow.Publisher<List<ByteBuffer>>> send(HttpRequest request)
      throws IOException, InterruptedException {
    try {
      return CLIENT.send(request, HttpResponse.BodyHandlers.ofPublisher());
    } catch (HttpTimeoutException | SSLException e) {
      throw e;
    } catch (IOException e) {
      throw new ConnectException("the server gave no answer");
    } catch (IllegalArgumentException e) {
      throw new IOException("the server redirects to something that is no URL");
    }
  }

  private static Version version(HttpResponse<?> response, long position, int length)
      throws IOException {
    int status = response.statusCode();
    HttpHeaders headers = response.headers();
    if (status == 404 || status == 410) {
      throw new NoSuchFileException(null, null, "the server answered " + status);
    }
    long whole = status == 200 ? headers.firstValueAsLong("Content-Length").orElse(-1) : -1;
    if (status == 416 || whole == 0) {
      return new Version(0, "", false);
    }
    if (status != 200 && status != 206) {
      throw new IOException("the server answered " + status);
    }
    Matcher range = RANGE.matcher(headers.firstValue("Content-Range").orElse(""));
    boolean isPart = status == 206 && range.matches();
    long size = isPart ? Long.parseLong(range.group(3)) : whole;
    // A server may answer a request for all of a file as if it had named no range.
    boolean asAsked =
        isPart
            ? Long.parseLong(range.group(1)) == position
                && Long.parseLong(range.group(2)) == Math.min(position + length, size) - 1
            : position == 0 && whole == length;
    if (!asAsked || !headers.firstValue("Content-Encoding").orElse("identity").equals("identity")) {
      throw new TensorException(
          "The server does not answer range requests, so the file cannot be read in place. Download it, and open the copy.");
    }
    Optional<String> tag = headers.firstValue("ETag");
    return new Version(
        size, tag.or(() -> headers.firstValue("Last-Modified")).orElse(""), tag.isPresent());
  }

  /** An answer's bytes. Unlike the client's own stream, it has a timeout and can be interrupted. */
  private static final class Body implements Flow.Subscriber<List<ByteBuffer>>, AutoCloseable {
    /** An empty element marks the end, whether or not all has come. */
    private final BlockingQueue<Optional<List<ByteBuffer>>> arrived = new LinkedBlockingQueue<>();

    private Flow.@Nullable Subscription subscription;
    private boolean closed;

    void copyTo(ByteBuffer into) throws IOException, InterruptedException {
      while (true) {
        Optional<List<ByteBuffer>> next = arrived.poll(SILENCE.toSeconds(), TimeUnit.SECONDS);
        if (next == null) {
          throw new HttpTimeoutException("the transfer timed out");
        }
        if (next.isEmpty()) {
          break;
        }
        for (ByteBuffer part : next.get()) {
          if (part.remaining() > into.remaining()) {
            throw new IOException("the server sent more than the range");
          }
          into.put(part);
        }
      }
      if (into.hasRemaining()) {
        throw new SocketException("the transfer broke off");
      }
    }

    @Override
    public synchronized void onSubscribe(Flow.Subscription given) {
      subscription = given;
      if (closed) {
        given.cancel();
      } else {
        given.request(Long.MAX_VALUE);
      }
    }

    @Override
    public void onNext(List<ByteBuffer> parts) {
      arrived.add(Optional.of(parts));
    }

    @Override
    public void onError(Throwable failure) {
      onComplete();
    }

    @Override
    public synchronized void onComplete() {
      // The connection goes back to the pool, and must not be cancelled.
      subscription = null;
      arrived.add(Optional.empty());
    }

    /** Drops the connection if the body has not ended, so that a whole file is never fetched. */
    @Override
    public void close() {
      Flow.Subscription open;
      synchronized (this) {
        closed = true;
        open = subscription;
      }
      if (open != null) {
        open.cancel();
      }
    }
  }
}
