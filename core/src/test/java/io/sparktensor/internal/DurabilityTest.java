package io.sparktensor.internal;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.sun.jna.NativeLibrary;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

@EnabledOnOs(OS.LINUX)
class DurabilityTest {
  private static final int EINVAL = 22;
  private static final int ENOSYS = 38;
  private static final int ENOTSUP = 95;

  /** Says which of Linux's error numbers are taken to mean that there is no fsync. */
  public static final class Ignored {
    private Ignored() {}

    public static void main(String[] arguments) throws IOException {
      Durability.sync(Path.of("/dev/zero"));
      System.out.println(numbers());
    }

    static String numbers() {
      return IntStream.rangeClosed(1, 133)
          .filter(number -> Durability.meansNoFsync(text(number)))
          .boxed()
          .toList()
          .toString();
    }

    private static String text(int number) {
      return NativeLibrary.getInstance("c")
          .getFunction("strerror")
          .invokePointer(new Object[] {number})
          .getString(0, System.getProperty("native.encoding"));
    }
  }

  /** Where the C library has no German, its texts stay in English. */
  @Test
  @Tag("cluster")
  void onlyTheLackOfFsyncIsIgnoredInAnotherLanguage() throws Exception {
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    ProcessBuilder builder =
        new ProcessBuilder(
                java, "-cp", System.getProperty("java.class.path"), Ignored.class.getName())
            .redirectError(ProcessBuilder.Redirect.INHERIT);
    builder.environment().put("LC_ALL", "C.UTF-8");
    builder.environment().put("LANGUAGE", "de");
    Process process = builder.start();
    String printed = new String(process.getInputStream().readAllBytes(), UTF_8).strip();
    assertThat(process.waitFor()).isZero();
    assertThat(printed)
        .isIn(List.of(EINVAL, ENOTSUP).toString(), List.of(EINVAL, ENOSYS, ENOTSUP).toString());
  }
}
