package io.sparktensor.internal.image;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.distance;
import static io.sparktensor.testing.TestSupport.longs;
import static io.sparktensor.testing.TestSupport.noise;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.DType;
import io.sparktensor.ImageMode;
import io.sparktensor.Images;
import io.sparktensor.Tensor;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.Python;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.assertj.core.api.SoftAssertions;
import org.junit.jupiter.api.Test;

class ImagesTest extends LocalSuite {
  private static final Tensor NOISE = noise(3, DType.UINT8, 20, 30, 3);

  /** The script states its cases as SQL. This matches those that only decode. */
  private static final Pattern DECODE =
      Pattern.compile("tensor_decode_image\\(content(?:, '(\\w+)')?(?:, (true|false))?\\)");

  @Test
  void decodingAgreesWithPillow() throws Exception {
    List<String[]> cases =
        Python.run("image_cases.py", scratch)
            .lines()
            .map(line -> line.split("\t", -1))
            .filter(each -> each[1].startsWith("tensor_decode_image"))
            .toList();
    assertThat(cases.stream().map(each -> each[0]).distinct()).hasSizeGreaterThan(30);
    SoftAssertions softly = new SoftAssertions();
    for (String[] each : cases) {
      Matcher call = DECODE.matcher(each[1]);
      assertThat(call.matches()).as(each[1]).isTrue();
      String mode = Objects.requireNonNullElse(call.group(1), "rgb").toUpperCase(Locale.ROOT);
      byte[] file = Files.readAllBytes(scratch.resolve(each[0]));
      Tensor ours = Images.decode(file, ImageMode.valueOf(mode), !"false".equals(call.group(2)));
      int[] shape = Arrays.stream(each[4].split(",")).mapToInt(Integer::parseInt).toArray();
      Tensor pillow =
          Tensor.fromBytes(DType.parse(each[3]), HexFormat.of().parseHex(each[5]), shape);
      assertThat(ours.dtype()).as("%s of %s", each[1], each[0]).isEqualTo(pillow.dtype());
      assertThat(ours.shape()).as("%s of %s", each[1], each[0]).isEqualTo(shape);
      softly
          .assertThat(distance(ours, pillow))
          .as("%s of %s", each[1], each[0])
          .isLessThanOrEqualTo(Double.parseDouble(each[2]));
    }
    softly.assertAll();
  }

  @Test
  void whatIsEncodedDecodesAgain() {
    for (DType dtype : List.of(DType.UINT8, DType.UINT16)) {
      for (int channels = 1; channels <= 4; channels++) {
        Tensor image = noise(channels, dtype, 20, 30, channels);
        assertThat(Images.decode(Images.encodePng(image), ImageMode.UNCHANGED)).isEqualTo(image);
      }
    }
    for (int channels : new int[] {1, 3}) {
      Tensor smooth =
          Images.resize(Images.crop(noise(channels, DType.UINT8, 20, 30, channels), 2, 2), 64, 64);
      assertThat(
              distance(Images.decode(Images.encodeJpeg(smooth, 100), ImageMode.UNCHANGED), smooth))
          .isLessThan(8);
    }
    assertRefused(() -> Images.encodePng(NOISE.divide(255)), "float64[20,30,3]", "cast");
    assertRefused(() -> Images.encodeJpeg(noise(4, DType.UINT8, 20, 30, 4), 90), "1 or 3 channels");
  }

  @Test
  void aFlipMirrorsTheColumns() {
    assertThat(Images.flip(longs(1, 2, 3, 4).reshape(2, 2)))
        .isEqualTo(longs(2, 1, 4, 3).reshape(2, 2));
  }
}
