package io.sparktensor.it;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.DType;
import io.sparktensor.Images;
import io.sparktensor.Tensor;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;

/** Compiles the manual's Java, and runs its SQL. */
class ManualTest extends SparkSuite {
  private static final String AROUND =
      """
      import io.sparktensor.*;
      import io.sparktensor.spark.*;
      import io.sparktensor.torch.*;
      import io.sparktensor.torch.snapshot.*;
      import java.util.*;
      import org.apache.spark.resource.*;
      import org.apache.spark.sql.*;
      abstract class Snippet {
        SparkSession spark; Dataset<Row> data, df; String path; TorchLoader loader;
        void run() throws Exception { %s }
      }
      """;

  private static List<String> blocks(String language) throws IOException {
    List<File> pages = new ArrayList<>(List.of(Cluster.ROOT.resolve("docs").toFile().listFiles()));
    pages.add(Cluster.ROOT.resolve("README.md").toFile());
    List<String> blocks = new ArrayList<>();
    for (File page : pages) {
      Pattern.compile("(?s)```" + language + "\n(.*?)```")
          .matcher(Files.readString(page.toPath()))
          .results()
          .forEach(block -> blocks.add(block.group(1)));
    }
    assertThat(blocks).isNotEmpty();
    return blocks;
  }

  @Test
  void itsJavaCompiles() throws IOException {
    for (String block : blocks("java")) {
      Path source = Files.writeString(scratch.resolve("Snippet.java"), AROUND.formatted(block));
      ByteArrayOutputStream errors = new ByteArrayOutputStream();
      int status =
          javax.tools.ToolProvider.getSystemJavaCompiler()
              .run(
                  null,
                  null,
                  errors,
                  "-proc:none",
                  "-cp",
                  System.getProperty("java.class.path"),
                  source.toString());
      assertThat(status).as(errors.toString(StandardCharsets.UTF_8)).isZero();
    }
  }

  @Test
  void itsSqlGivesWhatThePageSays() throws IOException {
    Files.write(
        scratch.resolve("photo.png"), Images.encodePng(Tensor.full(DType.UINT8, 7, 30, 40, 3)));
    Files.writeString(scratch.resolve("damaged.png"), "no picture");
    // A new block needs its own expectation here.
    assertThat(blocks("sql")).hasSize(1);
    Dataset<Row> result =
        spark().sql(blocks("sql").get(0).replace("/data/photos", scratch.toString()));
    assertThat(hinted(result, "image")).isEqualTo("fixed uint8[224,224,3]");
    assertThat(column(result, "image"))
        .containsExactlyInAnyOrder(Tensor.full(DType.UINT8, 7, 224, 224, 3), null);
  }
}
