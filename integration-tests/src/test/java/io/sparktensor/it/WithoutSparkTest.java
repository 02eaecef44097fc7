package io.sparktensor.it;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.it.job.WithoutSpark;
import io.sparktensor.testing.Python;
import io.sparktensor.testing.TestFiles;
import io.sparktensor.testing.WrittenTables;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The packaged jar opens tables in a JVM that has no Spark, with this Spark line's Parquet. */
@Tag("cluster")
@Tag("line")
class WithoutSparkTest {
  @TempDir Path scratch;

  @Test
  void thisLinesParquetDecodesWhatWasWritten() throws IOException {
    WrittenTables.assertValues(scratch);
  }

  @Test
  void tablesNeedNoSparkAndSnapshotsNeedNoParquet() throws Exception {
    assertThat(inJvmWithout("parquet-hadoop|RoaringBitmap", true))
        .contains("types has 60", "train has 60", "widened has 60", "ids has 101", "[0, 1]")
        .contains("ids in place needs org.roaringbitmap:RoaringBitmap");
    assertThat(inJvmWithout("parquet|snappy|zstd|lz4", false))
        .contains("types in place needs org.apache.parquet:parquet-column", "Add that dependency")
        .contains("train has 60", "ids has 101", "A part of ids has");
    assertThat(inJvmWithout("zstd", false))
        .contains("types in place needs com.github.luben:zstd-jni");
  }

  private String inJvmWithout(String jars, boolean torch) throws Exception {
    String absent = ".*/(org/apache/(spark|hadoop)/|org/scala-lang/|io/delta/|(%s)[^/]*$).*";
    String classPath =
        Arrays.stream(System.getProperty("java.class.path").split(File.pathSeparator, -1))
            .filter(jar -> !jar.matches(absent.formatted(jars)))
            .collect(Collectors.joining(File.pathSeparator));
    assertThat(classPath).doesNotContain("spark-sql", "hadoop-client");
    return Python.output(
        List.of(
            Path.of(System.getProperty("java.home"), "bin", "java").toString(),
            "@" + TestFiles.ROOT.resolve("bin/jvm.options"),
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-Dtorch=" + torch,
            "-cp",
            classPath,
            WithoutSpark.class.getName(),
            Files.createTempDirectory(scratch, "cache").toString(),
            WrittenTables.foreign("types").toString(),
            WrittenTables.foreign("saved/train").toString(),
            WrittenTables.foreign("widened").toString(),
            TestFiles.IDS.toString()));
  }
}
