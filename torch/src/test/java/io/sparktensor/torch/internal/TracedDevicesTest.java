package io.sparktensor.torch.internal;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.OptionalInt;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class TracedDevicesTest {
  private static final String CPU = "torch.ones([1], device=torch.device(\"cpu\"))\n";
  private static final String FIRST = CPU.replace("cpu", "cuda:0");
  private static final String SECOND = CPU.replace("cpu", "cuda:1");

  @TempDir Path scratch;

  private String onSecondGpu(String code) throws IOException {
    Path archive = scratch.resolve("net.pt");
    try (FileSystem zip = FileSystems.newFileSystem(archive, Map.of("create", "true"))) {
      Files.writeString(Files.createDirectories(zip.getPath("net/code")).resolve("a.py"), code);
    }
    TracedDevices.retarget(archive, OptionalInt.of(1));
    try (FileSystem zip = FileSystems.newFileSystem(archive)) {
      return Files.readString(zip.getPath("net/code/a.py"));
    }
  }

  @Test
  void theDeviceOfTheTraceBecomesThatOfTheWeights() throws IOException {
    assertThat(onSecondGpu(CPU)).isEqualTo(SECOND);
    assertThat(onSecondGpu(FIRST)).isEqualTo(SECOND);
  }

  @Test
  void whatIsMeantForTheCpuStaysThere() throws IOException {
    assertThat(onSecondGpu(FIRST + CPU)).isEqualTo(SECOND + CPU);
    assertThat(onSecondGpu(CPU + "torch._pack_padded_sequence(x, n, True)")).startsWith(CPU);
    assertThat(onSecondGpu(CPU + "ops.prim.device(x)")).startsWith(CPU);
  }
}
