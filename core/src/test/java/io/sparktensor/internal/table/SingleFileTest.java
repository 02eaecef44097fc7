package io.sparktensor.internal.table;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import io.sparktensor.Snapshot;
import io.sparktensor.internal.dataset.OpenedDataset;
import io.sparktensor.internal.formats.FileBytes;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.WrittenTables;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.assertj.core.util.Throwables;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** One Parquet file on a web server, or in a store that may not be listed. */
class SingleFileTest extends LocalSuite {
  private static final String QUERY = "sig=top%2Bsecret";

  /** How the next requests are answered. Those after them are answered well. */
  private final Queue<String> faults = new ConcurrentLinkedQueue<>();

  private HttpServer server;
  private volatile Path served = WrittenTables.small("before");
  private volatile String tag = "\"1\"";

  @BeforeEach
  void serve() throws IOException {
    server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
    server.createContext("/", this::answer);
    server.start();
  }

  @AfterEach
  void stop() {
    server.stop(0);
  }

  /** Like a store, it takes a signature for GET alone. */
  private void answer(HttpExchange exchange) throws IOException {
    try (exchange) {
      String fault = String.valueOf(faults.poll());
      URI asked = exchange.getRequestURI();
      if (!exchange.getRequestMethod().equals("GET") || !QUERY.equals(asked.getRawQuery())) {
        fault = "403";
      } else if (asked.getPath().startsWith("/moved/")) {
        exchange.getResponseHeaders().set("Location", "/files/0123?" + QUERY);
        fault = "302";
      }
      if (fault.matches("\\d+")) {
        exchange.sendResponseHeaders(Integer.parseInt(fault), -1);
        return;
      }
      byte[] file = Files.readAllBytes(served);
      String[] range = exchange.getRequestHeaders().getFirst("Range").split("[=-]", -1);
      boolean whole = fault.equals("whole");
      int from = whole ? 0 : Integer.parseInt(range[1]);
      int length = (whole ? file.length : Integer.parseInt(range[2]) + 1) - from;
      if (!tag.isEmpty()) {
        exchange.getResponseHeaders().set("ETag", tag);
      }
      exchange
          .getResponseHeaders()
          .set("Content-Range", "bytes " + from + "-" + (from + length - 1) + "/" + file.length);
      // A chunked answer can end early without the server's complaint.
      exchange.sendResponseHeaders(whole ? 200 : 206, fault.equals("cut") ? 0 : length);
      exchange.getResponseBody().write(file, from, fault.equals("cut") ? length / 2 : length);
    }
  }

  private URI url(String path) {
    return URI.create("http://127.0.0.1:" + server.getAddress().getPort() + path + "?" + QUERY);
  }

  private Snapshot open(String path) {
    return Snapshot.open(url(path)).withCache(cache, 1 << 20);
  }

  private static long middle(Snapshot data) {
    return data.get(15_000).tensor("x").toLongArray()[0];
  }

  private static void assertRefusedWithoutTheQuery(ThrowingCallable call, String... words) {
    Throwable thrown = catchThrowable(call);
    assertRefused(
        () -> {
          throw thrown;
        },
        words);
    assertThat(Throwables.getStackTrace(thrown)).doesNotContain("secret");
  }

  @Test
  void aUrlGivesTheRowsAndTheIdentityOfALocalCopy() throws IOException {
    Path copy = WrittenTables.copy(served, scratch.resolve("a b+é.parquet"));
    String identity = OpenedDataset.of(new NioFolder(copy), null).identity();
    for (String folder : List.of("/day=1/", "/moved/", "/o/data%2F")) {
      String path = folder + "a%20b+%C3%A9.parquet";
      assertThat(all(open(path)).tensor("x")).isEqualTo(all(open(copy)).tensor("x"));
      assertThat(open(path).columns()).containsExactly("x");
      assertThat(open(path).toString()).contains(path).doesNotContain("secret");
      assertThat(OpenedDataset.of(new HttpFile(url(path)), null).identity()).isEqualTo(identity);
    }
    assertThat(Snapshot.open(copy.toUri()).rows()).isEqualTo(30_000);
  }

  @Test
  void anOutageAndABrokenTransferAreWaitedOut() {
    faults.add("503");
    Snapshot data = open("/a.parquet");
    faults.addAll(List.of("cut", "429"));
    assertThat(middle(data)).isEqualTo(15_000);
    assertThat(faults).isEmpty();
  }

  @Test
  void aFileThatIsReplacedIsRefusedAndItsCachedBlocksAreNotUsed() {
    Snapshot unread = open("/b.parquet");
    assertThat(middle(open("/a.parquet"))).isEqualTo(15_000);
    served = WrittenTables.small("after");
    tag = "\"2\"";
    assertRefusedWithoutTheQuery(() -> middle(unread), "b.parquet", "has changed");
    assertThat(middle(open("/a.parquet"))).isEqualTo(7);
    tag = "";
    assertThat(middle(open("/a.parquet"))).isEqualTo(7);
    served = WrittenTables.small("before");
    assertThat(middle(open("/a.parquet"))).isEqualTo(15_000);
  }

  @Test
  void whatCannotBeReadIsRefusedAtOnce() throws IOException {
    String[][] cases = {{"whole", "range requests"}, {"404", "is missing"}, {"403", "403"}};
    for (String[] each : cases) {
      faults.add(each[0]);
      assertRefusedWithoutTheQuery(() -> open("/a.parquet"), "/a.parquet", each[1]);
    }
    assertRefusedWithoutTheQuery(() -> open("/folder/"), "one Parquet file");
    assertRefusedWithoutTheQuery(() -> HttpFile.of(url("/a") + " b"), "not valid");
    assertRefusedWithoutTheQuery(
        () -> HttpFile.of(url("/a").toString().replace("//", "//me:secret@")), "has a user");
    served = Files.writeString(scratch.resolve("page"), "<html>Sign in</html>");
    assertRefusedWithoutTheQuery(() -> open("/a.parquet"), "does not end as a Parquet file does");
  }

  @Test
  void aFileOpensWithNoRightToList() throws IOException {
    Path file = WrittenTables.copy(served, scratch.resolve("day=1/a.parquet"));
    ListableFolder unlisted = new Unlisted(new NioFolder(file));
    for (Folder path : List.of(unlisted, FileList.of(List.of(unlisted)))) {
      OpenedDataset data = OpenedDataset.of(path, null);
      assertThat(data.rows()).isEqualTo(30_000);
      assertThat(data.identity()).isEqualTo(OpenedDataset.of(new NioFolder(file), null).identity());
    }
    assertRefused(() -> OpenedDataset.of(new Unlisted(new NioFolder(scratch)), null), "listing");
  }

  private record Unlisted(ListableFolder folder) implements ListableFolder {
    @Override
    public List<ListableFolder.Entry> entries(String under) throws IOException {
      throw new AccessDeniedException(under);
    }

    @Override
    public List<ListableFolder.File> files(String under) throws IOException {
      throw new AccessDeniedException(under);
    }

    @Override
    public ListableFolder.File file(String name) throws IOException {
      ListableFolder.File file = folder.file(name);
      if (file == null) {
        throw new AccessDeniedException(name);
      }
      return file;
    }

    @Override
    public FileBytes read(String file) throws IOException {
      return folder.read(file);
    }

    @Override
    public InputStream open(String file) throws IOException {
      return folder.open(file);
    }

    @Override
    public String name() {
      return folder.name();
    }

    @Override
    public @Nullable ListableFolder parent() {
      ListableFolder parent = folder.parent();
      return parent == null ? null : new Unlisted(parent);
    }
  }
}
