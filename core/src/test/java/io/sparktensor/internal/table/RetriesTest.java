package io.sparktensor.internal.table;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.TensorException;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.net.ConnectException;
import java.net.SocketException;
import java.net.SocketTimeoutException;
import java.net.UnknownHostException;
import java.nio.file.AccessDeniedException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;

class RetriesTest {
  private final AtomicLong millis = new AtomicLong();
  private final Retries retries = new Retries(millis::get, millis::addAndGet);

  /** Returns how often a request that always fails is made. */
  private int attempts(IOException failure, boolean hasAnswered) {
    AtomicInteger count = new AtomicInteger();
    RetryingFolder.Request<String> request =
        () -> {
          count.incrementAndGet();
          throw failure;
        };
    assertThatThrownBy(() -> retries.run(request, hasAnswered)).isSameAs(failure);
    return count.get();
  }

  @Test
  void tenMinutesOfAnOutageAreRiddenOutAndAnEndlessOneIsNot() throws IOException {
    for (IOException failure :
        List.of(
            new IOException("getFileStatus: (Service: S3, Status Code: 503, Request ID: 1)"),
            new IOException("Server returned HTTP response code: 429 for URL: a"),
            new IOException("listing", new IOException("Premature end of Content-Length body")),
            new SocketException("Broken pipe"),
            new SocketTimeoutException(),
            new ConnectException())) {
      long end = millis.get() + Duration.ofMinutes(10).toMillis();
      RetryingFolder.Request<String> request =
          () -> {
            if (millis.get() < end) {
              throw failure;
            }
            return "rows";
          };
      assertThat(retries.run(request, true)).isEqualTo("rows");
      assertThat(attempts(failure, true)).isBetween(90, 200);
    }
    assertThat(attempts(new IOException("503"), false)).isGreaterThan(90);
  }

  @Test
  void aMissingFileAndADenialAreFinal() {
    for (IOException failure :
        List.of(
            new FileNotFoundException("503"),
            new AccessDeniedException("a"),
            new IOException("Server returned HTTP response code: 403 for URL: a"))) {
      assertThat(attempts(failure, true)).isEqualTo(1);
    }
  }

  @Test
  void aWrongAddressAndOtherFailuresGetAFewAttempts() {
    assertThat(attempts(new ConnectException(), false)).isEqualTo(5);
    assertThat(attempts(new UnknownHostException(), false)).isEqualTo(5);
    assertThat(attempts(new IOException("/cache/part-503.block: No space left"), true))
        .isEqualTo(5);
    assertThat(attempts(new IOException(new TensorException("It has 503 rows")), true))
        .isEqualTo(5);
  }
}
