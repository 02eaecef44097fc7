package io.sparktensor.spark.internal.source;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.management.ThreadMXBean;
import io.sparktensor.Images;
import io.sparktensor.TensorException;
import io.sparktensor.internal.formats.FileRange;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.source.parquet.OlderParquetView;
import io.sparktensor.testing.Python;
import io.sparktensor.testing.TestFiles;
import io.sparktensor.udt.internal.TensorFields;
import java.io.File;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.assertj.core.api.Assertions;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Seeded damage to files of every format ends in rows or in our own error, in little memory. */
class MutationTest {
  private static final int MUTANTS = Integer.getInteger("mutants", 300);
  private static final long[] EXTREMES = {
    0, -1, 1 << 28, Integer.MAX_VALUE, Integer.MIN_VALUE, 1L << 40, Long.MAX_VALUE
  };
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();
  private static final Configuration CONF = new Configuration();

  @TempDir static Path made;
  @TempDir Path scratch;

  static Stream<Path> files() throws Exception {
    // As in production, where a failed assert of theirs would be an exception further on.
    MutationTest.class.getClassLoader().setPackageAssertionStatus("org.apache.parquet", false);
    OlderParquetView.install(CONF);
    Python.run("mutation_seeds.py", made);
    return Stream.of(made, TestFiles.FIXTURES)
        .flatMap(folder -> Arrays.stream(folder.toFile().listFiles()))
        .filter(file -> !file.getName().matches("expected.json|npy_(u?int|float).*"))
        .map(File::toPath)
        .sorted();
  }

  @ParameterizedTest
  @MethodSource("files")
  void aDamagedFileGivesRowsOrOurOwnError(Path original) throws IOException {
    String name = original.getFileName().toString();
    byte[] sound = Files.readAllBytes(original);
    Path file = scratch.resolve(name);
    // This also loads the classes, which allocates.
    assertThat(Assertions.catchThrowable(() -> read(original)) != null)
        .isEqualTo(name.matches("npy_(object|truncated).npy"));
    int refused = 0;
    for (int seed = 0; seed < MUTANTS; seed++) {
      Files.write(file, mutate(sound, new SplittableRandom(seed)));
      long before = THREADS.getCurrentThreadAllocatedBytes();
      Throwable thrown = Assertions.catchThrowable(() -> read(file));
      assertThat(THREADS.getCurrentThreadAllocatedBytes() - before)
          .as("bytes allocated for %s with seed %d, which gave %s", name, seed, thrown)
          .isLessThan(128 << 20);
      if (thrown != null) {
        refused++;
        if (!(thrown instanceof TensorException) || slipped(thrown.getCause())) {
          throw new AssertionError(name + " with seed " + seed, thrown);
        }
      }
    }
    assertThat(refused).isPositive();
  }

  /** Tells an unchecked exception in our code, which was only wrapped, from a library's refusal. */
  private static boolean slipped(Throwable cause) {
    return cause instanceof RuntimeException
        && !(cause instanceof TensorException)
        && Arrays.stream(cause.getStackTrace())
            .map(StackTraceElement::getClassName)
            .filter(type -> !type.matches("(java|jdk|sun)\\..*"))
            .limit(1)
            .anyMatch(type -> type.startsWith("io.sparktensor."));
  }

  private static byte[] mutate(byte[] sound, SplittableRandom random) {
    byte[] bytes = sound.clone();
    for (int changes = 1 + random.nextInt(3); changes > 0; changes--) {
      int at = random.nextInt(bytes.length - Long.BYTES);
      long extreme = EXTREMES[random.nextInt(EXTREMES.length)];
      switch (random.nextInt(6)) {
        case 0 -> bytes[at] ^= (byte) (1 << random.nextInt(8));
        case 1 -> bytes[at] = (byte) random.nextInt();
        case 2 -> bytes[at] = (byte) ('0' + random.nextInt(10));
        case 3 -> TensorView.wrap(bytes).putInt(at & -4, (int) extreme);
        case 4 -> TensorView.wrap(bytes).putLong(at & -8, extreme);
        default -> bytes[at] += (byte) (random.nextInt(9) - 4);
      }
    }
    return random.nextInt(10) == 0 ? Arrays.copyOf(bytes, random.nextInt(bytes.length)) : bytes;
  }

  private static void read(Path file) throws IOException {
    if (file.toString().matches(".*\\.(png|jpg)")) {
      Images.decode(Files.readAllBytes(file));
      return;
    }
    var path = new org.apache.hadoop.fs.Path(file.toUri());
    FileRange all = new FileRange(0, Files.size(file));
    Options options = new Options(scala.collection.immutable.Map$.MODULE$.empty());
    StructType schema =
        DataFiles.schema(new FileStatus(all.length(), false, 1, 0, 0, path), CONF, options);
    // The plain columns of Parquet are Spark's to read.
    List<StructField> wanted =
        Arrays.stream(schema.fields())
            .filter(
                field -> !file.toString().endsWith(".parquet") || TensorFields.spec(field) != null)
            .toList();
    ReadErrors.file(
        path,
        () -> {
          try (DataFile source = DataFiles.open(path, CONF, options, all, plain -> null)) {
            DataFile.Cursor rows = source.read(List.of(schema.fieldNames()), wanted, all);
            Object[] row = new Object[wanted.size()];
            int count = 0;
            while (count < 10_000 && rows.next(row)) {
              count++;
            }
            return count;
          }
        });
  }
}
