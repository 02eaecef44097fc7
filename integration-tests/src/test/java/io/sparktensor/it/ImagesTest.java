package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.distance;
import static io.sparktensor.testing.TestSupport.noise;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.DType;
import io.sparktensor.Images;
import io.sparktensor.Tensor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.testing.Python;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashSet;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.types.StructType;
import org.assertj.core.api.SoftAssertions;
import org.junit.jupiter.api.Test;

class ImagesTest extends SparkSuite {
  private static final Tensor NOISE = noise(3, DType.UINT8, 20, 30, 3);

  private Dataset<Row> files(byte[]... contents) {
    return throughParquet(
        spark()
            .createDataFrame(
                IntStream.range(0, contents.length)
                    .mapToObj(i -> RowFactory.create(i, contents[i]))
                    .toList(),
                StructType.fromDDL("id int, content binary")));
  }

  @Test
  void decodingResizingAndCroppingAgreeWithPillow() throws Exception {
    Map<String, List<String[]>> byFile =
        Python.run("image_cases.py", scratch)
            .lines()
            .map(line -> line.split("\t", -1))
            .collect(Collectors.groupingBy(each -> each[0]));
    // Core's tests decode every file. These have each function, mode and option among their calls.
    Set<String> calls = new HashSet<>();
    byFile.values().removeIf(cases -> !calls.addAll(cases.stream().map(each -> each[1]).toList()));
    assertThat(calls).hasSizeGreaterThan(30);
    SoftAssertions softly = new SoftAssertions();
    byFile.forEach(
        (file, cases) -> {
          Row results =
              spark()
                  .read()
                  .format("binaryFile")
                  .load(scratch + "/" + file)
                  .selectExpr(cases.stream().map(each -> each[1]).toArray(String[]::new))
                  .first();
          for (int i = 0; i < cases.size(); i++) {
            String[] each = cases.get(i);
            int[] shape = Arrays.stream(each[4].split(",")).mapToInt(Integer::parseInt).toArray();
            Tensor pillow =
                Tensor.fromBytes(DType.parse(each[3]), HexFormat.of().parseHex(each[5]), shape);
            Tensor ours = results.getAs(i);
            assertThat(ours.dtype()).as("%s of %s", each[1], file).isEqualTo(pillow.dtype());
            assertThat(ours.shape()).as("%s of %s", each[1], file).isEqualTo(shape);
            softly
                .assertThat(distance(ours, pillow))
                .as("%s of %s", each[1], file)
                .isLessThanOrEqualTo(Double.parseDouble(each[2]));
          }
        });
    softly.assertAll();
  }

  @Test
  void aClassHasOneLabelInEverySplit() throws IOException {
    for (String folder : List.of("train/ant", "train/bee", "train/cow", "val/ant", "val/cow")) {
      Files.createFile(
          Files.createDirectories(Path.of(scratch + "/" + folder, "images")).resolve("0.jpg"));
    }
    Dataset<Row> val = Tensors.readImages(spark(), scratch + "/val");
    assertThat(column(val, "label")).containsExactlyInAnyOrder(0L, 2L);
    assertThat(val.schema().apply("label").metadata().getStringArray("sparktensor.classes"))
        .containsExactly("ant", "bee", "cow");
    Dataset<Row> named = Tensors.readImages(spark(), scratch + "/val", List.of("cow", "ant"));
    assertThat(column(named.where("class = 'ant'"), "label")).containsExactly(1L);
    assertRefused(
        () -> Tensors.readImages(spark(), scratch + "/val", List.of("cow")), "ant/images");
  }

  @Test
  void aDamagedFileIsAnErrorOrWithTryANull() {
    byte[] jpeg = Images.encodeJpeg(NOISE, 90);
    byte[] png = Images.encodePng(NOISE);
    byte[] flipped = png.clone();
    flipped[200] ^= 1;
    byte[] boast = jpeg.clone();
    int frame = new String(jpeg, StandardCharsets.ISO_8859_1).indexOf("\u00ff\u00c0");
    Arrays.fill(boast, frame + 5, frame + 9, (byte) 0xF0);
    Dataset<Row> files =
        files(
            png,
            Arrays.copyOf(jpeg, jpeg.length - 100),
            Arrays.copyOf(png, 300),
            flipped,
            boast,
            new byte[0],
            null);
    assertThat(column(files.selectExpr("id", "try_tensor_decode_image(content) AS x"), "x"))
        .containsExactly(NOISE, null, null, null, null, null, null);
    List<String> causes =
        List.of("Truncated", "cut short", "checksum", "over the limit", "no JPEG, PNG");
    for (int i = 0; i < causes.size(); i++) {
      Dataset<Row> one = files.where("id = " + (i + 1)).selectExpr("tensor_decode_image(content)");
      assertRefused(one::collect, "content", causes.get(i), "try_tensor_decode_image");
    }
  }

  @Test
  void hintsSayWhatIsKnown() {
    Dataset<Row> images =
        files(Images.encodePng(NOISE)).selectExpr("tensor_decode_image(content) AS x");
    assertThat(
            Tensors.describe(
                images
                    .selectExpr(
                        "x",
                        "tensor_resize_image(x, 8) AS a",
                        "tensor_resize_image(x, 8, 9) AS b",
                        "tensor_crop_image(x, 4, 5) AS c")
                    .schema()))
        .hasToString(
            "{x=ragged uint8[?,?,3], a=ragged uint8[?,?,3], b=fixed uint8[8,9,3], c=fixed uint8[4,5,3]}");
    assertRefused(
        () -> images.selectExpr("tensor_crop_image(x, 21, 5)").collect(),
        "height 21",
        "uint8[20,30,3]");
    assertRefused(
        () -> images.selectExpr("tensor_resize_image(x, 2, 2, 'cubic')"), "\"cubic\"", "bicubic");
    assertRefused(() -> images.selectExpr("tensor_resize_image(x, 0)"), "height is 0");
  }

  @Test
  void aLoaderDecodesCropsAndFlipsAnewInEachEpoch() {
    byte[][] copies = new byte[200][];
    Arrays.fill(copies, Images.encodePng(NOISE));
    TorchLoader loader =
        TorchLoader.of(files(copies))
            .batchSize(200)
            .transform(
                (row, random) ->
                    Map.of(
                        "content",
                        Images.randomFlip(
                            Images.randomCrop(
                                Images.decode(row.value("content", byte[].class)), 19, 29, random),
                            random)));
    Tensor batch = tensors(loader, "content").get(0);
    Set<Tensor> possible = new HashSet<>();
    for (int corner = 0; corner < 4; corner++) {
      Tensor crop = Images.crop(NOISE, 19, 29, corner / 2, corner % 2);
      possible.addAll(List.of(crop, Images.flip(crop)));
    }
    assertThat(IntStream.range(0, 200).mapToObj(batch::get).collect(Collectors.toSet()))
        .hasSize(8)
        .isEqualTo(possible);
  }
}
