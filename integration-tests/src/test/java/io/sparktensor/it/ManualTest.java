package io.sparktensor.it;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.DType;
import io.sparktensor.Images;
import io.sparktensor.Tensor;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Test;

/** Runs each page's first Java and the SQL, and compiles the other Java. */
class ManualTest extends SparkSuite {
  private static final String AROUND =
      """
      package io.sparktensor.it;
      import io.sparktensor.*;
      import io.sparktensor.spark.*;
      import io.sparktensor.spark.ml.*;
      import io.sparktensor.torch.*;
      import io.sparktensor.torch.snapshot.*;
      import java.util.*;
      import org.apache.spark.ml.Pipeline;
      import org.apache.spark.ml.PipelineModel;
      import org.apache.spark.ml.PipelineStage;
      import org.apache.spark.resource.*;
      import org.apache.spark.sql.*;
      class Snippets { %s }
      """;

  /** A page's later blocks may use its {@code df}. */
  private static final String METHOD =
      "static void run%d(SparkSession spark, String path%s) throws Exception { %s }";

  private record Block(String code, boolean isFirst) {}

  private static List<Block> blocks(String language) throws IOException {
    List<Block> blocks = new ArrayList<>();
    for (File page : Cluster.ROOT.resolve("docs").toFile().listFiles()) {
      int before = blocks.size();
      Pattern.compile("(?s)```" + language + "\n(.*?)```")
          .matcher(Files.readString(page.toPath()))
          .results()
          .forEach(block -> blocks.add(new Block(block.group(1), blocks.size() == before)));
    }
    assertThat(blocks).isNotEmpty();
    return blocks;
  }

  @Test
  void itsJavaPrintsWhatThePageSays() throws Exception {
    List<Block> blocks = blocks("java");
    Class<?> snippets = compiled(blocks);
    for (int i = 0; i < blocks.size(); i++) {
      if (blocks.get(i).isFirst()) {
        Method run = snippets.getDeclaredMethod("run" + i, SparkSession.class, String.class);
        String path = scratch.resolve("page" + i).toString();
        String printed = printed(() -> run.invoke(null, spark(), path));
        Pattern.compile("println.*; // (.*)")
            .matcher(blocks.get(i).code())
            .results()
            .forEach(expected -> assertThat(printed).contains(expected.group(1)));
      }
    }
  }

  /** Beside this class, so that Spark's tasks find its lambdas. */
  private Class<?> compiled(List<Block> blocks) throws Exception {
    StringBuilder methods = new StringBuilder();
    for (int i = 0; i < blocks.size(); i++) {
      Block block = blocks.get(i);
      methods.append(METHOD.formatted(i, block.isFirst() ? "" : ", Dataset<Row> df", block.code()));
    }
    Path source = Files.writeString(scratch.resolve("Snippets.java"), AROUND.formatted(methods));
    ByteArrayOutputStream errors = new ByteArrayOutputStream();
    String classPath = System.getProperty("java.class.path");
    int status =
        javax.tools.ToolProvider.getSystemJavaCompiler()
            .run(null, null, errors, "-proc:none", "-cp", classPath, source.toString());
    assertThat(status).as(errors.toString(StandardCharsets.UTF_8)).isZero();
    return MethodHandles.lookup()
        .defineClass(Files.readAllBytes(scratch.resolve("Snippets.class")));
  }

  @Test
  void itsSqlGivesWhatThePageSays() throws IOException {
    Files.write(
        scratch.resolve("photo.png"), Images.encodePng(Tensor.full(DType.UINT8, 7, 30, 40, 3)));
    Files.writeString(scratch.resolve("damaged.png"), "no picture");
    // A new block needs its own expectation here.
    assertThat(blocks("sql")).hasSize(1);
    Dataset<Row> result =
        spark().sql(blocks("sql").get(0).code().replace("/data/photos", scratch.toString()));
    assertThat(hinted(result, "image")).isEqualTo("fixed uint8[224,224,3]");
    assertThat(column(result, "image"))
        .containsExactlyInAnyOrder(Tensor.full(DType.UINT8, 7, 224, 224, 3), null);
  }
}
