package io.sparktensor.internal.image;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.DType;
import io.sparktensor.ImageMode;
import io.sparktensor.Images;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.util.Arrays;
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
}
