package io.sparktensor.it;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.DType;
import io.sparktensor.Images;
import io.sparktensor.Tensor;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Test;

/** Runs the manual's Java and SQL. A comment after a println is what it must print. */
class ManualTest extends SparkSuite {
  private static final String AROUND =
      """
      package io.sparktensor.it;
      import ai.djl.Model;
      import ai.djl.ndarray.types.*;
      import io.sparktensor.*;
      import io.sparktensor.examples.Tabular;
      import io.sparktensor.ml.*;
      import io.sparktensor.serving.*;
      import io.sparktensor.spark.*;
      import io.sparktensor.spark.ml.*;
      import io.sparktensor.torch.*;
      import io.sparktensor.torch.snapshot.*;
      import java.net.*;
      import java.nio.file.Path;
      import java.util.*;
      import org.apache.spark.ml.Pipeline;
      import org.apache.spark.ml.PipelineModel;
      import org.apache.spark.ml.PipelineStage;
      import org.apache.spark.resource.*;
      import org.apache.spark.sql.*;
      class Snippets { %s }
      """;

  private static final String METHOD =
      "static void run%d(SparkSession spark, String path) throws Exception { %s }";

  /** Returns each page's blocks, joined. A block that follows an HTML comment is not to be run. */
  private static List<String> pages(String language) throws IOException {
    Pattern block = Pattern.compile("(?s)(-->\n)?```" + language + "\n(.*?)```");
    List<String> pages = new ArrayList<>();
    try (Stream<Path> files = Files.walk(Cluster.ROOT.resolve("docs"))) {
      for (Path page : files.filter(file -> file.toString().endsWith(".md")).sorted().toList()) {
        block
            .matcher(Files.readString(page))
            .results()
            .map(
                found ->
                    (found.group(1) == null ? "%s" : "if (false) {%s}").formatted(found.group(2)))
            .reduce(String::concat)
            .ifPresent(pages::add);
      }
    }
    assertThat(pages).isNotEmpty();
    return pages;
  }

  /** The pages share a folder, so serve.md finds the model that predict.md has saved. */
  @Test
  void itsJavaPrintsWhatThePageSays() throws Exception {
    List<String> pages = pages("java");
    Class<?> snippets = compiled(pages);
    for (int i = 0; i < pages.size(); i++) {
      Method run = snippets.getDeclaredMethod("run" + i, SparkSession.class, String.class);
      String printed = printed(() -> run.invoke(null, spark(), scratch.toString()));
      Pattern.compile("println.*; // (.*)")
          .matcher(pages.get(i))
          .results()
          .forEach(expected -> assertThat(printed).contains(expected.group(1)));
    }
  }

  /** Defines the class beside this one, so that Spark's tasks find its lambdas. */
  private Class<?> compiled(List<String> pages) throws Exception {
    StringBuilder methods = new StringBuilder();
    for (int i = 0; i < pages.size(); i++) {
      methods.append(METHOD.formatted(i, pages.get(i)));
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
    assertThat(pages("sql")).hasSize(1);
    Dataset<Row> result =
        spark().sql(pages("sql").get(0).replace("/data/photos", scratch.toString()));
    assertThat(hinted(result, "image")).isEqualTo("fixed uint8[224,224,3]");
    assertThat(column(result, "image"))
        .containsExactlyInAnyOrder(Tensor.full(DType.UINT8, 7, 224, 224, 3), null);
  }
}
