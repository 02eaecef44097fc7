package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.distance;
import static io.sparktensor.testing.TestSupport.noise;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.DType;
import io.sparktensor.ImageFunction;
import io.sparktensor.ImageSteps;
import io.sparktensor.Images;
import io.sparktensor.RowTransform;
import io.sparktensor.Snapshot;
import io.sparktensor.Tensor;
import io.sparktensor.TensorKind;
import io.sparktensor.spark.Snapshots;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.spark.ml.ImagePreparer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SaveMode;
import org.apache.spark.sql.types.StructType;
import org.junit.jupiter.api.Test;

/** Python's tests hold the steps to torchvision, and the preparer to the loader. */
class ImageStepsTest extends SparkSuite {
  private static final double[] MEAN = {0.1, 0.2, 0.3};
  private static final double[] STD = {0.5, 0.25, 2};
  private static final ImageSteps SMALL = ImageSteps.decode().resize(4, 6);

  /** The rows with these ids are cut short. */
  private Dataset<Row> photos(int count, int... damaged) {
    List<Row> rows = new ArrayList<>();
    for (int id = 0; id < count; id++) {
      byte[] file = Images.encodeJpeg(noise(id, DType.UINT8, 20 + id % 7, 40, 3), 90);
      boolean cut = Arrays.binarySearch(damaged, id) >= 0;
      rows.add(RowFactory.create(id, cut ? Arrays.copyOf(file, file.length - 99) : file));
    }
    return spark().createDataFrame(rows, StructType.fromDDL("id int, content binary")).coalesce(1);
  }

  private Snapshot snapshot(Dataset<Row> rows) {
    return Snapshots.write(rows, scratch.resolve("photos").toString(), SaveMode.Overwrite);
  }

  private static Tensor channelsFirst(Tensor image) {
    return Tensor.stack(
        IntStream.range(0, 3)
            .mapToObj(c -> image.slice(2, c, c + 1).reshape(image.shape()[0], image.shape()[1]))
            .toList());
  }

  @Test
  void everyLayoutAndDtypeHasTheSamePixels() {
    Tensor image = noise(1, DType.UINT8, 20, 30, 3);
    Tensor plain = Images.flip(Images.crop(Images.resize(image, 10), 8, 11));
    TorchLoader loader = TorchLoader.of(table("x", TensorKind.RAGGED, image));
    ImageSteps steps = ImageSteps.decode().resize(10).centerCrop(8, 11).randomFlip(1);
    Function<ImageSteps, Tensor> run = each -> tensors(loader.images("x", each), "x").get(0).get(0);
    assertThat(run.apply(steps.channelsLast())).isEqualTo(plain);
    assertThat(run.apply(steps)).isEqualTo(channelsFirst(plain));
    Tensor floats = plain.divide(255).subtract(Tensor.of(MEAN)).divide(Tensor.of(STD));
    ImageSteps normalized = steps.normalize(MEAN, STD);
    assertThat(distance(run.apply(normalized), channelsFirst(floats))).isLessThan(1e-6);
    Tensor halves = run.apply(normalized.channelsLast().dtype(DType.FLOAT16));
    assertThat(halves.dtype()).isEqualTo(DType.FLOAT16);
    assertThat(distance(halves, floats)).isLessThan(2e-3);
    assertRefused(() -> normalized.dtype(DType.UINT8), "uint8", "no normalizing");
    assertRefused(() -> steps.normalize(new double[1], STD), "3 channels");
    assertRefused(() -> run.apply(steps.centerCrop(9, 9)), "8 by 11", "9 by 9");
  }

  @Test
  void aFunctionRunsInItsPlaceAndChangesNoCrop() {
    TorchLoader loader = TorchLoader.of(photos(12)).batchSize(12);
    Function<ImageSteps, Tensor> run =
        each -> tensors(loader.images("content", each), "content").get(0);
    ImageSteps flipped = ImageSteps.decode().randomFlip();
    ImageSteps plain = flipped.randomCrop(9, 11);
    ImageFunction same = (image, random) -> random.nextBoolean() ? image : image.copy();
    assertThat(run.apply(flipped.lambda(same).randomCrop(9, 11).lambda(same)))
        .isEqualTo(run.apply(plain));
    ImageFunction mirror = (image, random) -> Images.flip(image);
    assertThat(run.apply(plain.lambda(mirror).normalize(MEAN, STD)))
        .isEqualTo(run.apply(plain.randomFlip(1).normalize(MEAN, STD)));
    assertThat(run.apply(SMALL.lambda(mirror).lambda(mirror, false).withoutRandom()))
        .isEqualTo(run.apply(SMALL.randomFlip(1)));

    ImageSteps drawing =
        SMALL.lambda((image, random) -> Tensor.full(DType.UINT8, random.nextInt(256), 4, 6, 3));
    Tensor drawn = run.apply(drawing);
    assertThat(IntStream.range(0, 12).mapToObj(drawn::get).distinct()).hasSizeGreaterThan(8);
    assertThat(tensors(loader.batchSize(5).images("content", drawing), "content").get(1))
        .isEqualTo(drawn.slice(5, 10));
  }

  @Test
  void aFunctionsFailureIsItsRowsButAWrongResultIsNot() {
    TorchLoader loader = TorchLoader.of(photos(3)).skipErrors();
    Function<ImageSteps, List<Tensor>> ids = each -> tensors(loader.images("content", each), "id");
    ImageFunction failing =
        (image, random) -> {
          if (image.shape()[0] == 21) {
            throw new IllegalStateException("no");
          }
          return image;
        };
    assertThat(ids.apply(ImageSteps.decode().lambda(failing).resize(4, 6)).get(0).toLongArray())
        .containsExactly(0, 2);
    ImageFunction floats = (image, random) -> image.cast(DType.FLOAT32);
    assertRefused(() -> ids.apply(SMALL.lambda(floats)), "\"content\"", "float32[4,6,3]");
    ImageFunction smaller = (image, random) -> Images.crop(image, 2, 2);
    assertRefused(() -> ids.apply(SMALL.lambda(smaller)), "uint8[2,2,3]", "Keep the size");
    assertRefused(() -> SMALL.normalize(MEAN, STD).lambda(floats), "before normalize");

    ImagePreparer preparer = new ImagePreparer().setInputCol("content");
    assertThat(preparer.setSteps(SMALL.lambda(floats)).transform(photos(1)).collectAsList())
        .isEqualTo(preparer.setSteps(SMALL).transform(photos(1)).collectAsList());
    assertRefused(() -> preparer.setSteps(SMALL.lambda(floats, false)), "not random");
  }

  @Test
  void aRowThatFailsIsNamed() {
    Dataset<Row> rows = photos(9, 6);
    TorchLoader loader = TorchLoader.of(rows).batchSize(4).images("content", SMALL);
    assertRefused(() -> tensors(loader, "id"), "\"content\"", "number 6 of partition 0");
    assertRefused(() -> tensors(loader.key("id"), "id"), "Cannot decode", "with id 6");
    TorchLoader opened = TorchLoader.of(spark(), snapshot(rows)).images("content", SMALL);
    assertRefused(() -> tensors(opened, "id"), "number 6 in _blocks/");
    assertThatThrownBy(() -> tensors(TorchLoader.of(rows).transform(failingAt(5)), "id"))
        .isInstanceOf(IllegalStateException.class)
        .hasStackTraceContaining("number 5 of partition 0");
  }

  private static RowTransform failingAt(int id) {
    return (row, random) -> {
      if (Objects.equals(row.value("id", Integer.class), id)) {
        throw new IllegalStateException("no");
      }
      return Map.of("more", Tensor.of(new long[] {1, 2}));
    };
  }

  @Test
  void skippedRowsAreCountedAndTheStepsStay() {
    TorchLoader loader =
        TorchLoader.of(photos(9, 0, 1, 4, 8))
            .batchSize(2)
            .images("content", SMALL)
            .transform(failingAt(6))
            .skipErrors();
    assertThat(tensors(loader, "id").stream().map(Tensor::toLongArray))
        .containsExactly(
            new long[0], new long[] {2, 3}, new long[] {5}, new long[] {7}, new long[0]);
    assertThat(loader.stats().skippedRows()).isEqualTo(5);
    assertThat(tensors(loader, "content").get(0).shape()).containsExactly(0, 3, 4, 6);
    assertRefused(() -> tensors(loader.skipErrors(4), "id"), "More than 4 rows", "skipErrors");
  }

  @Test
  void aTaskOfOneCoreTransformsOnOneThread() {
    TorchLoader loader =
        TorchLoader.of(photos(200))
            .batchSize(50)
            .images("content", SMALL)
            .transform((row, random) -> Map.of("thread", Thread.currentThread().getName()));
    List<Integer> threads =
        loader.mapPartitions(
            batches -> {
              Set<String> names = new HashSet<>();
              batches.forEach(batch -> names.addAll(batch.values("thread", String.class)));
              return names.size();
            });
    assertThat(threads).containsExactly(1);
  }
}
