package io.sparktensor.internal.load;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.DirtyMemory;
import io.sparktensor.internal.column.PullIterator;
import io.sparktensor.internal.column.TaskThreads;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class PrefetchStageTest {
  private final TaskThreads threads = new TaskThreads("test", 3, UnaryOperator.identity());
  private final AtomicInteger pulled = new AtomicInteger();

  @AfterEach
  void threadsEnd() {
    threads.close();
    new DirtyMemory().assertNothingIsLeft();
  }

  private PrefetchStage<Integer, Integer> stage(
      PullIterator<Integer> input, Function<Integer, Integer> work, long maxBytes) {
    return new PrefetchStage<>(input, work, item -> 10, 3, maxBytes)
        .start("feed", threads, threads.pool());
  }

  private static void await(CountDownLatch latch) {
    try {
      latch.await();
    } catch (InterruptedException e) {
      throw Failures.rethrow(e);
    }
  }

  @Test
  void keepsTheOrderWhenLaterWorkFinishesFirst() {
    CountDownLatch laterDone = new CountDownLatch(2);
    try (var stage =
        stage(
            () -> pulled.get() < 50 ? pulled.getAndIncrement() : null,
            item -> {
              if (item == 0) {
                await(laterDone);
              }
              laterDone.countDown();
              return item;
            },
            Long.MAX_VALUE)) {
      assertThat(Stream.generate(stage::next).takeWhile(Objects::nonNull))
          .containsExactlyElementsOf(IntStream.range(0, 50).boxed().toList());
    }
  }

  @ParameterizedTest
  @CsvSource({"1000,3", "20,2", "1,1"})
  void runsAheadByNoMoreThanItsBounds(long maxBytes, int ahead) {
    try (var stage = stage(pulled::incrementAndGet, item -> item, maxBytes)) {
      for (int taken = 1; taken <= 200; taken++) {
        assertThat(stage.next()).isEqualTo(taken);
        assertThat(pulled.get()).isLessThanOrEqualTo(taken + ahead);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aFailureArrivesInItsPlace(boolean inInput) {
    RuntimeException failure = new IllegalStateException("third");
    Function<Integer, Integer> failing =
        item -> {
          if (item == 3) {
            throw failure;
          }
          return item;
        };
    try (var stage =
        inInput
            ? stage(() -> failing.apply(pulled.incrementAndGet()), item -> item, 1000)
            : stage(pulled::incrementAndGet, failing, 1000)) {
      assertThat(List.of(stage.next(), stage.next())).containsExactly(1, 2);
      assertThatThrownBy(stage::next).isSameAs(failure);
    }
  }

  @Test
  void closingWakesAWaitingConsumer() {
    CountDownLatch started = new CountDownLatch(1);
    var stage =
        stage(
            pulled::incrementAndGet,
            item -> {
              started.countDown();
              await(new CountDownLatch(1));
              return item;
            },
            1000);
    CompletableFuture<Integer> consumer = CompletableFuture.supplyAsync(stage::next);
    await(started);
    stage.close();
    assertThatThrownBy(consumer::join).hasCauseInstanceOf(CancellationException.class);
  }
}
