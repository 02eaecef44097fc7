package io.sparktensor.benchmarks;

import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.spark.Tensors;
import io.sparktensor.torch.TorchBatches;
import java.util.Arrays;
import java.util.Locale;
import java.util.SplittableRandom;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.spark.api.java.function.MapFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;

/** A table to measure on: the tensor column {@code x} with random values, and an int64 label. */
enum Workload {
  IMAGES(4_000, TensorSpec.fixed(DType.UINT8, 224, 224, 3)),
  CIFAR(50_000, TensorSpec.fixed(DType.FLOAT32, 3, 32, 32)),
  TOKENS(75_000, TensorSpec.fixed(DType.INT32, 2048)),
  EMBEDDINGS(1_000_000, TensorSpec.fixed(DType.FLOAT32, 128)),
  BAGS(2_000_000, TensorSpec.ragged(DType.INT64)),
  SOUNDS(8_000, TensorSpec.fixed(DType.FLOAT32, 80, 400)),
  FEATURES(5_000_000, TensorSpec.fixed(DType.FLOAT32, 50));

  static final int BATCH_SIZE = 256;

  private static final int FILES = 8;
  private static final int VOCABULARY = 50_000;
  private static final int LONGEST_BAG = 40;

  private final long rows;

  @SuppressWarnings("ImmutableEnumChecker") // It is immutable.
  private final TensorSpec spec;

  Workload(long rows, TensorSpec spec) {
    this.rows = rows;
    this.spec = spec;
  }

  boolean isRagged() {
    return spec.kind() == TensorKind.RAGGED;
  }

  DType dtype() {
    return spec.dtype().orElseThrow();
  }

  /** Returns the rows, made as they are read. {@code scale} multiplies their number. */
  Dataset<Row> generate(SparkSession spark, double scale) {
    StructType schema =
        new StructType().add(Tensors.field("x", spec)).add("label", DataTypes.LongType);
    return spark
        .range(0, Math.max(1, Math.round(rows * scale)), 1, FILES)
        .map(
            (MapFunction<Long, Row>) id -> RowFactory.create(cell(new SplittableRandom(id)), id),
            Encoders.row(schema));
  }

  /** Returns the size of the tensors at scale 1. */
  double approximateBytes() {
    int elements =
        spec.shape()
            .map(shape -> Arrays.stream(shape).reduce(1, Math::multiplyExact))
            .orElse(LONGEST_BAG / 2);
    return (double) rows * elements * dtype().bytes();
  }

  /** Takes every batch, and returns the bytes of {@code x} in them. */
  long drain(TorchBatches batches) {
    AtomicLong elements = new AtomicLong();
    batches.forEach(
        batch ->
            elements.addAndGet((isRagged() ? batch.ragged("x").values() : batch.get("x")).size()));
    return elements.get() * dtype().bytes();
  }

  private Tensor cell(SplittableRandom random) {
    if (isRagged()) {
      return Tensor.of(random.longs(random.nextInt(LONGEST_BAG + 1), 0, 1_000_000).toArray());
    }
    int[] shape = spec.shape().orElseThrow();
    int size = Arrays.stream(shape).reduce(1, Math::multiplyExact);
    if (dtype() == DType.UINT8) {
      byte[] pixels = new byte[size];
      random.nextBytes(pixels);
      return Tensor.fromBytes(DType.UINT8, pixels, shape);
    }
    if (dtype() == DType.INT32) {
      return Tensor.of(random.ints(size, 0, VOCABULARY).toArray());
    }
    float[] values = new float[size];
    for (int i = 0; i < size; i++) {
      values[i] = random.nextFloat();
    }
    return Tensor.of(values, shape);
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
