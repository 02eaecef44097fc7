package io.sparktensor.ml;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.RejectedExecutionException;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class RequestBatcherTest {
  private static final Duration NEVER = Duration.ofDays(1);

  private final List<Integer> sizes = new CopyOnWriteArrayList<>();

  private Batch doubled(Batch batch) {
    sizes.add(batch.rows());
    return Batch.of("y", batch.tensor("x").multiply(2).cast(DType.INT8));
  }

  private static Batch request(long... values) {
    return Batch.of("x", Tensor.of(values));
  }

  @Test
  void requestsOfOneAndThreeRowsShareABatchAndEachGetTheirOwn() {
    try (RequestBatcher batcher = new RequestBatcher(this::doubled, 4, NEVER, 10)) {
      CompletableFuture<Batch> one = batcher.submit(request(1));
      CompletableFuture<Batch> three = batcher.submit(request(2, 3, 4));
      assertThat(one.join().tensor("y").toLongArray()).containsExactly(2);
      assertThat(three.join().tensor("y").toLongArray()).containsExactly(4, 6, 8);
      assertThat(batcher.submit(request(1, 2, 3, 4, 5)).join().tensor("y").toLongArray())
          .containsExactly(2, 4, 6, 8, 10);
    }
    assertThat(sizes).containsExactly(4, 4, 1);
  }

  @Test
  void aBadRequestFailsAlone() {
    try (RequestBatcher batcher = new RequestBatcher(this::doubled, 3, NEVER, 10)) {
      List<CompletableFuture<Batch>> answers =
          Stream.of(request(1), request(1000), request(3)).map(batcher::submit).toList();
      assertThatThrownBy(answers.get(1)::join).hasCauseInstanceOf(TensorException.class);
      assertThat(answers.get(0).join().tensor("y").toLongArray()).containsExactly(2);
      assertThat(answers.get(2).join().tensor("y").toLongArray()).containsExactly(6);
    }
  }

  @Test
  void aFullQueueRefusesAndClosingAnswersWhatWaits() {
    RequestBatcher batcher = new RequestBatcher(this::doubled, 100, NEVER, 1);
    CompletableFuture<Batch> waiting = batcher.submit(request(1));
    assertThatThrownBy(() -> batcher.submit(request(2)))
        .isInstanceOf(RejectedExecutionException.class);
    batcher.close();
    assertThat(waiting).isCompleted();
    assertThatThrownBy(() -> batcher.submit(request(2))).hasMessageContaining("closed");
  }

  @Test
  void aLoneRequestRunsAfterTheWaitAndRowsMustNotGoMissing() {
    try (RequestBatcher batcher =
        new RequestBatcher(batch -> batch.slice(0, 1), 100, Duration.ofMillis(1), 1)) {
      assertThatThrownBy(batcher.submit(request(1, 2))::join).hasMessageContaining("1 rows for 2");
    }
  }
}
