package io.sparktensor.benchmarks;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.sun.jna.Memory;
import com.sun.jna.Pointer;
import com.sun.jna.ptr.LongByReference;
import com.sun.jna.ptr.PointerByReference;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.lang.reflect.Proxy;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongUnaryOperator;
import org.junit.jupiter.api.Test;

/**
 * The staging benchmark against a stand-in for the CUDA driver, whose device is more host memory.
 */
class StagingTest {
  private static String run(boolean copiesAll) {
    Map<Long, Memory> held = new ConcurrentHashMap<>();
    LongUnaryOperator allocate =
        bytes -> {
          Memory memory = new Memory(bytes);
          held.put(Pointer.nativeValue(memory), memory);
          return Pointer.nativeValue(memory);
        };
    Staging.Copies driver =
        (Staging.Copies)
            Proxy.newProxyInstance(
                StagingTest.class.getClassLoader(),
                new Class<?>[] {Staging.Copies.class},
                (proxy, method, given) -> {
                  switch (method.getName()) {
                    case "cuMemHostAlloc" ->
                        ((PointerByReference) given[0])
                            .setValue(new Pointer(allocate.applyAsLong((Long) given[1])));
                    case "cuMemAlloc_v2" ->
                        ((LongByReference) given[0])
                            .setValue(allocate.applyAsLong((Long) given[1]));
                    case "cuMemcpyHtoD_v2" -> {
                      long bytes = copiesAll ? (Long) given[2] : (Long) given[2] / 2;
                      new Pointer((Long) given[0])
                          .getByteBuffer(0, bytes)
                          .put(((Pointer) given[1]).getByteBuffer(0, bytes));
                    }
                    case "cuMemcpyDtoH_v2" ->
                        new Pointer((Long) given[1])
                            .getByteBuffer(0, (Long) given[2])
                            .get((byte[]) given[0]);
                    default -> {}
                  }
                  return 0;
                });
    ByteArrayOutputStream text = new ByteArrayOutputStream();
    new Staging(driver, 1).race(1, new PrintStream(text, true, StandardCharsets.UTF_8));
    held.values().forEach(Memory::close);
    return text.toString(StandardCharsets.UTF_8);
  }

  @Test
  void itTimesEveryPathAndChecksWhatArrived() {
    assertThat(run(true).lines()).hasSize(5).allMatch(line -> line.startsWith("| staging |"));
    assertThatThrownBy(() -> run(false)).hasMessageContaining("differs on the GPU");
  }
}
