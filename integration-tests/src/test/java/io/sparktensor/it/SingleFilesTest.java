package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;

import com.sun.net.httpserver.HttpServer;
import io.sparktensor.Snapshot;
import io.sparktensor.spark.Snapshots;
import io.sparktensor.spark.TorchLoader;
import io.sparktensor.testing.Epochs;
import io.sparktensor.testing.WrittenTables;
import io.sparktensor.torch.snapshot.SnapshotLoader;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.util.List;
import java.util.stream.LongStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.junit.jupiter.api.Test;

/** Parquet files that {@code Snapshots.open} reads with no listing. */
class SingleFilesTest extends SparkSuite {
  /** Like S3 with no right to list, it denies all but the files that exist. */
  public static final class Unlisted extends RawLocalFileSystem {
    @Override
    public URI getUri() {
      return URI.create("unlisted:///");
    }

    @Override
    public FileStatus getFileStatus(Path path) throws IOException {
      if (!pathToFile(path).isFile()) {
        throw new AccessDeniedException(path.toString());
      }
      return new FileStatus(pathToFile(path).length(), false, 1, 1 << 25, 0, path);
    }

    @Override
    public FileStatus[] listStatus(Path path) throws IOException {
      throw new AccessDeniedException(path.toString());
    }
  }

  private void assertWorkersRead(Snapshot data) {
    List<List<Long>> ranks =
        TorchLoader.of(spark(), data.withCache(scratch, 1 << 20))
            .batchSize(6)
            .workers(2)
            .mapWorkers(worker -> Epochs.flat(Epochs.ids(worker.epoch(0))));
    assertThat(ranks.stream().flatMap(List::stream))
        .containsExactlyInAnyOrderElementsOf(LongStream.range(200, 237).boxed().toList());
  }

  @Test
  void aFileOrAListNeedsNoRightToList() {
    spark().conf().set("fs.unlisted.impl", Unlisted.class.getName());
    spark().conf().set("fs.unlisted.impl.disable.cache", "true");
    String file = "unlisted://" + WrittenTables.small("ids");
    assertWorkersRead(Snapshots.open(spark(), file));
    assertThat(Snapshots.open(spark(), List.of(file)).rows()).isEqualTo(37);
    assertRefused(() -> Snapshots.open(spark(), "unlisted://" + scratch), "permissions");
  }

  @Test
  void workersReadASignedUrl() throws IOException {
    byte[] file = Files.readAllBytes(WrittenTables.small("ids"));
    HttpServer server =
        HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
    server.createContext(
        "/",
        exchange -> {
          try (exchange) {
            String[] range = exchange.getRequestHeaders().getFirst("Range").split("[=-]", -1);
            int from = Integer.parseInt(range[1]);
            int length = Integer.parseInt(range[2]) + 1 - from;
            exchange
                .getResponseHeaders()
                .set("Content-Range", "bytes " + range[1] + "-" + range[2] + "/" + file.length);
            boolean signed = "sig=1".equals(exchange.getRequestURI().getQuery());
            exchange.sendResponseHeaders(signed ? 206 : 403, length);
            exchange.getResponseBody().write(file, from, length);
          }
        });
    server.start();
    try {
      String url = "http://127.0.0.1:" + server.getAddress().getPort() + "/ids.parquet?sig=1";
      assertWorkersRead(Snapshots.open(spark(), url));
      assertRefused(() -> Snapshots.open(spark(), List.of(url)), "no URLs");
      assertRefused(() -> Snapshots.open(spark(), url, 1), "no Delta table");
    } finally {
      server.stop(0);
    }
  }

  @Test
  void aVariantThatSparkWroteIsRefusedOnlyIfItIsAskedFor() {
    String path = scratch.resolve("variants").toString();
    spark()
        .range(200, 237, 1, 1)
        .selectExpr("id", "map('k', array(named_struct('v', parse_json('[1]')))) AS deep")
        .write()
        .parquet(path);
    Snapshot data = Snapshots.open(spark(), path);
    assertRefused(() -> SnapshotLoader.of(data).open().close(), "\"deep\"", "variant");
    assertWorkersRead(data.select("id"));
  }
}
