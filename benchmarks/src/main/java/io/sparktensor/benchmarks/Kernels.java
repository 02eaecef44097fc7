package io.sparktensor.benchmarks;

import io.sparktensor.DType;
import io.sparktensor.Images;
import io.sparktensor.Tensor;
import java.util.Random;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.Warmup;

/**
 * Kernels on one image, beside a plain copy of as many bytes. {@code bin/benchmark kernels} runs
 * JMH.
 */
@State(Scope.Thread)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.MICROSECONDS)
@Fork(1)
@Warmup(iterations = 2, time = 1)
@Measurement(iterations = 3, time = 1)
public class Kernels {
  private final Tensor pixels =
      Tensor.of(new Random(0).ints(256 * 256 * 3, 0, 256).toArray(), 256, 256, 3).cast(DType.UINT8);
  private final Tensor floats = pixels.cast(DType.FLOAT32);
  private final byte[] floatBytes = floats.toBytes();
  private final byte[] jpeg =
      Images.encodeJpeg(Images.resize(Images.crop(pixels, 32, 32), 256), 85);

  @Benchmark
  public byte[] copyFloat32() {
    return floatBytes.clone();
  }

  @Benchmark
  public Tensor addFloat32() {
    return floats.add(floats);
  }

  @Benchmark
  public Tensor addUint8() {
    return pixels.add(pixels);
  }

  @Benchmark
  public Tensor castUint8ToFloat32() {
    return pixels.cast(DType.FLOAT32);
  }

  @Benchmark
  public Tensor resize() {
    return Images.resize(pixels, 224, 224);
  }

  @Benchmark
  public Tensor decodeJpeg() {
    return Images.decode(jpeg);
  }
}
