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
  private static final Box CORNER = Box.whole(8, 8);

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
      TensorView first = TurboJpeg.partly(file, CORNER);
      Assumptions.assumeTrue(first != null || System.getenv("CI") != null, "needs libturbojpeg");
      TensorView whole = first.copy();
      assertThat(whole.shape()).containsExactly(50, 99, 3);
      assertThat(TurboJpeg.partly(file, CORNER).shape()).containsExactly(8, 99, 3);
      for (int rows = 1; rows <= 50; rows++) {
        assertThat(Internals.tensor(TurboJpeg.downTo(file, rows)))
            .isEqualTo(Internals.tensor(whole.slice(0, 0, rows)));
      }
    }
  }

  @Test
  void aRegionHasThePixelsOfAWholeDecoding() throws IOException {
    Assumptions.assumeTrue(
        TurboJpeg.DECODES_REGIONS || System.getenv("TURBOJPEG_3") != null, "needs libjpeg-turbo 3");
    Random random = new Random(0);
    ImageFile other = noisy(20, 3);
    for (int channels : new int[] {1, 3}) {
      ImageFile file = noisy(10 + channels, channels);
      TensorView whole = TurboJpeg.partly(file, CORNER).copy();
      TensorView blank = TurboJpeg.partly(file, CORNER);
      blank.bytes().put(new byte[blank.byteSize()]);
      TensorView skipped = cut(TurboJpeg.partly(file, new Box(40, 70, 1, 1)), CORNER);
      assertThat(Internals.tensor(skipped).toDoubleArray()).containsOnly(0);
      for (int n = 0; n < 500; n++) {
        int top = random.nextInt(50);
        int left = random.nextInt(99);
        Box box = new Box(top, left, 1 + random.nextInt(50 - top), 1 + random.nextInt(99 - left));
        // The thread's buffer must not have the right pixels from an earlier call.
        TurboJpeg.decode(other, 1, true);
        assertThat(Internals.tensor(cut(TurboJpeg.partly(file, box), box)))
            .isEqualTo(Internals.tensor(cut(whole, box)));
      }
    }
  }

  @Test
  void damageBelowThatRowIsFoundEveryTime() throws IOException {
    ImageFile intact = noisy(7, 3);
    TurboJpeg.partly(intact, CORNER);
    byte[] cut = Arrays.copyOf(intact.bytes, intact.bytes.length - 50);
    // An end marker before the end, in a file of the same length.
    byte[] ended = intact.bytes.clone();
    System.arraycopy(ended, ended.length - 2, ended, ended.length - 50, 2);
    for (byte[] damaged : List.of(cut, ended, cut, ended)) {
      assertThat(TurboJpeg.partly(new ImageFile(damaged, false), CORNER)).isNull();
    }
  }

  private static TensorView cut(TensorView image, Box box) {
    return image
        .slice(0, box.top(), box.top() + box.height())
        .slice(1, box.left(), box.left() + box.width());
  }

  private static ImageFile noisy(int seed, int channels) throws IOException {
    return new ImageFile(Images.encodeJpeg(noise(seed, DType.UINT8, 50, 99, channels), 90), false);
  }
}
