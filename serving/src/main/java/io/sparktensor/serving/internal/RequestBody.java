package io.sparktensor.serving.internal;

import io.sparktensor.internal.Failures;
import java.io.IOException;
import java.io.InputStream;
import java.time.Duration;
import java.util.Arrays;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.eclipse.jetty.http.HttpHeader;
import org.eclipse.jetty.http.HttpStatus;
import org.eclipse.jetty.server.Request;
import org.jspecify.annotations.Nullable;

/** Receives a body. It takes memory for the bytes that arrive, whatever length was declared. */
public final class RequestBody {
  /** How long a client may send nothing, and how far it may fall behind the slowest rate. */
  public static final Duration PATIENCE = Duration.ofSeconds(10);

  private static final int SLOWEST_BYTES_PER_SECOND = 16 << 10;
  private static final int FIRST_BYTES = 8 << 10;

  private final long start = System.nanoTime();
  private final InputStream in;
  private final int limit;
  private long size;

  private RequestBody(InputStream in, int limit) {
    this.in = in;
    this.limit = limit;
  }

  /** Refuses what the headers show to be wrong. */
  static void check(Request request, int limit) {
    if (request.getLength() > limit) {
      throw tooLarge(limit);
    }
    String encoding = request.getHeaders().get(HttpHeader.CONTENT_ENCODING);
    if (encoding != null && !encoding.equals("identity")) {
      throw new RequestException(
          HttpStatus.UNSUPPORTED_MEDIA_TYPE_415, "The body is compressed. Send it as it is.");
    }
  }

  static byte[] read(Request request, int limit, MemoryLimiter.Claim claim) {
    try (InputStream in = Request.asInputStream(request)) {
      RequestBody body = new RequestBody(in, limit);
      byte[] bytes = body.keep(request.getLength() < 0 ? limit : request.getLength(), claim);
      // Also after a refusal: a client that is cut off as it sends never reads the answer.
      byte[] rest = new byte[FIRST_BYTES];
      while (body.receive(rest, 0)) {}
      if (bytes == null) {
        throw MemoryLimiter.exhausted();
      }
      return bytes;
    } catch (RequestException refusal) {
      throw refusal;
    } catch (IOException | RuntimeException e) {
      throw Failures.rootOf(e) instanceof TimeoutException
          ? stalled()
          : RequestException.bad(
              "The body broke off. Send it whole, with its length or in valid chunks.");
    }
  }

  /** Reads the body, or returns null if the memory limit has no room for it. */
  private byte @Nullable [] keep(long most, MemoryLimiter.Claim claim) throws IOException {
    byte[] bytes = new byte[(int) Math.min(most, FIRST_BYTES)];
    while (size < most) {
      if (size == bytes.length) {
        bytes = Arrays.copyOf(bytes, (int) Math.min(most, 2 * size));
      }
      if (!receive(bytes, (int) size)) {
        return Arrays.copyOf(bytes, (int) size);
      }
      if (!claim.growTo(size)) {
        return null;
      }
    }
    return bytes;
  }

  /** Returns false at the end. */
  private boolean receive(byte[] into, int at) throws IOException {
    int count = in.read(into, at, into.length - at);
    if (count < 0) {
      return false;
    }
    size += count;
    if (size > limit) {
      throw tooLarge(limit);
    }
    long seconds = TimeUnit.NANOSECONDS.toSeconds(System.nanoTime() - start);
    if (seconds >= PATIENCE.toSeconds() + size / SLOWEST_BYTES_PER_SECOND) {
      throw stalled();
    }
    return true;
  }

  private static RequestException stalled() {
    return new RequestException(
        HttpStatus.REQUEST_TIMEOUT_408,
        "The body has stalled. Send at least %d bytes a second, with no pause of %d seconds."
            .formatted(SLOWEST_BYTES_PER_SECOND, PATIENCE.toSeconds()));
  }

  private static RequestException tooLarge(int limit) {
    return new RequestException(
        HttpStatus.PAYLOAD_TOO_LARGE_413,
        "The body is over the limit of %d bytes. Send fewer rows, or binary tensors."
            .formatted(limit));
  }
}
