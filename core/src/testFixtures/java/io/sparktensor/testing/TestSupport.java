package io.sparktensor.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorException;
import io.sparktensor.internal.memory.BufferPool;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import org.assertj.core.api.Assertions;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;

/** Assertions and small tensors for the tests of every module. */
public final class TestSupport {
  private TestSupport() {}

  /** Asserts that the failure has one of our refusals among its causes, with all these words. */
  public static void assertRefused(ThrowingCallable call, String... words) {
    Throwable thrown = Assertions.catchThrowable(call);
    Throwable refusal = thrown;
    while (refusal != null && !(refusal instanceof TensorException)) {
      refusal = refusal.getCause();
    }
    if (refusal == null) {
      throw new AssertionError("Expected a TensorException", thrown);
    }
    assertThat(refusal.getMessage()).contains(words);
  }

  public static List<String> ourThreads() {
    return Thread.getAllStackTraces().keySet().stream()
        .map(Thread::getName)
        .filter(name -> name.startsWith("spark-tensor"))
        .toList();
  }

  public static void eventually(BooleanSupplier condition) {
    for (int tries = 0; !condition.getAsBoolean(); tries++) {
      assertThat(tries)
          .as(
              "still waiting, with %d native bytes and the threads %s",
              BufferPool.totalBytes(), ourThreads())
          .isLessThan(3000);
      LockSupport.parkNanos(20_000_000);
    }
  }

  public static Tensor longs(long... values) {
    return Tensor.of(values);
  }

  public static double distance(Tensor left, Tensor right) {
    assertThat(left.shape()).isEqualTo(right.shape());
    return Arrays.stream(left.cast(DType.FLOAT64).subtract(right).toDoubleArray())
        .map(Math::abs)
        .max()
        .orElseThrow();
  }

  /** Returns a seeded random tensor of integers. */
  public static Tensor noise(int seed, DType dtype, int... shape) {
    byte[] bytes = new byte[Tensor.zeros(dtype, shape).size() * dtype.bytes()];
    new Random(seed).nextBytes(bytes);
    return Tensor.fromBytes(dtype, bytes, shape);
  }
}
