package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.net.ConnectException;
import java.net.NoRouteToHostException;
import java.net.SocketException;
import java.net.UnknownHostException;
import java.nio.file.AccessDeniedException;
import java.nio.file.NoSuchFileException;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.LongConsumer;
import java.util.function.LongSupplier;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Retries requests to storage. An outage is waited out, a missing file or a denial is final, and
 * any other failure gets a few quick attempts. An interrupt ends the waiting.
 *
 * @param clock gives the time in milliseconds
 * @param pause waits for a number of milliseconds
 */
record Retries(LongSupplier clock, LongConsumer pause) {
  static final Retries DEFAULT =
      new Retries(() -> System.nanoTime() / 1_000_000, RetryingFolder::pause);

  private static final Duration PATIENCE = Duration.ofMinutes(15);
  private static final int ATTEMPTS = 5;
  private static final long FIRST_PAUSE_MILLIS = 100;
  private static final long LONGEST_PAUSE_MILLIS = 10_000;
  private static final int MOST_CAUSES = 16;

  // The clients of stores share no exception types, so their names and messages must tell.
  private static final Pattern DENIED =
      Pattern.compile(status("40[13]") + "|AccessControlException");
  private static final Pattern BUSY =
      Pattern.compile(
          status("408|429|50[0234]")
              + "|(?i)slow ?down|service ?unavailable|too ?many ?requests|throttl|server ?busy"
              + "|premature (end|EOF)|connection ?(reset|closed)|No\\w*ResponseException");
  private static final Pattern SILENT = Pattern.compile("TimeoutException|(?i)timed out");

  /** Returns a pattern for HTTP status codes that are not part of a name. */
  private static String status(String codes) {
    return "(?<![\\w./-])(" + codes + ")(?![\\w/=-]|\\.\\w| bytes)";
  }

  /**
   * Runs a request until it succeeds or is given up.
   *
   * @param hasAnswered whether the store has answered before. If not, a failure to connect is more
   *     likely a wrong address than an outage
   */
  <T> T run(RetryingFolder.Request<T> request, boolean hasAnswered) throws IOException {
    long delay = FIRST_PAUSE_MILLIS;
    Long deadline = null;
    int failures = 0;
    while (true) {
      try {
        return request.run();
      } catch (IOException e) {
        if (isFinal(e)) {
          throw e;
        }
        if (isOutage(e, hasAnswered)) {
          deadline = Objects.requireNonNullElse(deadline, clock.getAsLong() + PATIENCE.toMillis());
          if (clock.getAsLong() >= deadline) {
            throw e;
          }
        } else if (++failures == ATTEMPTS) {
          throw e;
        }
      }
      // The jitter keeps the workers of a job from coming back all at once.
      pause.accept(ThreadLocalRandom.current().nextLong(delay / 2, delay));
      delay = Math.min(2 * delay, LONGEST_PAUSE_MILLIS);
    }
  }

  static boolean isFinal(IOException failure) {
    return failure instanceof FileNotFoundException
        || failure instanceof NoSuchFileException
        || failure instanceof AccessDeniedException
        || (mentions(failure, DENIED) && !mentions(failure, BUSY));
  }

  static boolean isOutage(IOException failure, boolean hasAnswered) {
    if (isA(
            failure,
            ConnectException.class,
            UnknownHostException.class,
            NoRouteToHostException.class)
        || mentions(failure, SILENT)) {
      return hasAnswered;
    }
    return mentions(failure, BUSY) || isA(failure, SocketException.class);
  }

  private static boolean isA(IOException failure, Class<?>... kinds) {
    return causes(failure).stream()
        .anyMatch(cause -> Stream.of(kinds).anyMatch(kind -> kind.isInstance(cause)));
  }

  private static boolean mentions(IOException failure, Pattern pattern) {
    return causes(failure).stream().anyMatch(cause -> pattern.matcher(cause.toString()).find());
  }

  /** Returns no causes for our own error, whose text says nothing about the store. */
  private static List<Throwable> causes(IOException failure) {
    return failure.getCause() instanceof TensorException
        ? List.of()
        : Stream.<Throwable>iterate(failure, Objects::nonNull, Throwable::getCause)
            .limit(MOST_CAUSES)
            .toList();
  }
}
