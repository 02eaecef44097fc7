package io.sparktensor.internal.image;

import static io.sparktensor.testing.TestSupport.noise;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.DType;
import io.sparktensor.ImageMode;
import io.sparktensor.Images;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Assumptions;
import org.junit.jupiter.api.Test;

class TurboJpegTest {
  @Test
  void itGivesImageIosPixelsAndLeavesDamageToThat() throws IOException {
    byte[] noise = new byte[5 * 7 * 3];
    new Random(1).nextBytes(noise);
    byte[] jpeg =
        Images.encodeJpeg(Images.resize(Tensor.fromBytes(DType.UINT8, noise, 5, 7, 3), 75, 99), 90);
    ImageFile file = new ImageFile(jpeg, false);
    TensorView turbo = TurboJpeg.decode(file, 1, true);
    Assumptions.assumeTrue(turbo != null || System.getenv("CI") != null, "needs libturbojpeg");
    Tensor plain = Internals.tensor(Pixels.of(ImageReaders.read(file), ImageMode.RGB));
    assertThat(Internals.tensor(turbo).toDoubleArray())
        .containsExactly(plain.toDoubleArray(), org.assertj.core.data.Offset.offset(1.0));
    assertThat(TurboJpeg.decode(file, 4, true).shape()).containsExactly(19, 25, 3);
    assertThat(
            TurboJpeg.decode(new ImageFile(Arrays.copyOf(jpeg, jpeg.length - 50), false), 1, true))
        .isNull();
  }

  @Test
  void anIntactFileIsLaterDecodedOnlyDownToARow() throws IOException {
    for (int channels : new int[] {1, 3}) {
      ImageFile file = noisy(channels, channels);
      TensorView first = TurboJpeg.downTo(file, 1);
      Assumptions.assumeTrue(first != null || System.getenv("CI") != null, "needs libturbojpeg");
      TensorView whole = first.copy();
      assertThat(whole.shape()).containsExactly(50, 41, 3);
      for (int rows = 1; rows < 48; rows++) {
        assertThat(Internals.tensor(TurboJpeg.downTo(file, rows)))
            .isEqualTo(Internals.tensor(whole.slice(0, 0, rows)));
      }
    }
  }

  @Test
  void damageBelowThatRowIsFoundEveryTime() throws IOException {
    ImageFile intact = noisy(7, 3);
    TurboJpeg.downTo(intact, 8);
    byte[] cut = Arrays.copyOf(intact.bytes, intact.bytes.length - 50);
    // An end marker before the end, in a file of the same length.
    byte[] ended = intact.bytes.clone();
    System.arraycopy(ended, ended.length - 2, ended, ended.length - 50, 2);
    for (byte[] damaged : List.of(cut, ended, cut, ended)) {
      assertThat(TurboJpeg.downTo(new ImageFile(damaged, false), 8)).isNull();
    }
  }

  private static ImageFile noisy(int seed, int channels) throws IOException {
    return new ImageFile(Images.encodeJpeg(noise(seed, DType.UINT8, 50, 41, channels), 90), false);
  }
}
