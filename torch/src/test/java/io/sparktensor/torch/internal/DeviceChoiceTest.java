package io.sparktensor.torch.internal;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import org.junit.jupiter.api.Assumptions;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class DeviceChoiceTest {
  @ParameterizedTest
  @CsvSource({
    "auto,,,-1",
    "auto,,'0,1',-1",
    "auto,2,,2",
    "auto,5,'3, 5',1",
    "auto,GPU-ab,GPU-ab,0",
    "auto,1,'GPU-ab,GPU-cd',1",
    "auto,GPU-cdef,'GPU-ab,GPU-cd',1",
    "auto,0,'6,7',0",
    "cpu,2,'',-1",
    "cuda,,,0",
    "GPU,3,,3",
    "cuda:1,3,,1"
  })
  void picksTheTasksGpuUnlessOneIsNamed(String name, String assigned, String visible, int ordinal) {
    assertThat(DeviceChoice.parse(name).resolve(assigned, visible).orElse(-1)).isEqualTo(ordinal);
  }

  @Test
  void refusesWhatItCannotUse() {
    assertThatThrownBy(() -> DeviceChoice.parse("tpu")).hasMessageContainingAll("tpu", "cuda:1");
    assertThatThrownBy(() -> DeviceChoice.AUTO.resolve("2", "0,1"))
        .hasMessageContainingAll("\"2\"", "\"0,1\"");
    assertThatThrownBy(() -> Placement.of(DeviceChoice.parse("cuda:99"), null))
        .hasMessageContainingAll("GPU 99 is absent", "cpu");
  }

  @Test
  void optsOutOfDjlsCallHomeUnlessTheUserChose() {
    Assumptions.assumeTrue(System.getenv("OPT_OUT_TRACKING") == null);
    System.setProperty("OPT_OUT_TRACKING", "no");
    Telemetry.optOut();
    assertThat(System.clearProperty("OPT_OUT_TRACKING")).isEqualTo("no");
    Placement.of(DeviceChoice.AUTO, null);
    assertThat(System.getProperty("OPT_OUT_TRACKING")).isEqualTo("true");
  }
}
