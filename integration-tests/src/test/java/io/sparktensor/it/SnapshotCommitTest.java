package io.sparktensor.it;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.sparktensor.TensorException;
import io.sparktensor.spark.Snapshots;
import java.io.IOException;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.TimeUnit;
import java.util.stream.LongStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FSDataOutputStreamBuilder;
import org.apache.hadoop.fs.FSError;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.s3a.S3AFileSystem;
import org.apache.hadoop.util.Progressable;
import org.apache.hadoop.util.VersionInfo;
import org.apache.hadoop.util.VersionUtil;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.function.FilterFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.SaveMode;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Writers that meet in one snapshot: on a local disk, on S3A against moto, and on a file system of
 * which nothing is known.
 */
class SnapshotCommitTest extends SparkSuite {
  /** What happens once, when a write reaches the step of that name. */
  private static final Map<String, ThrowingCallable> HOOKS = new ConcurrentHashMap<>();

  private static final String IN_JOB = "in job";
  private static final String STAGING = "staging";
  private static final String LOCKED = "locked";

  private static Process store;
  private static String endpoint;
  private static volatile CyclicBarrier together;

  private String path;

  @BeforeAll
  static void startStore() throws IOException {
    String python = System.getProperty("root") + "/.venv/bin/python";
    store =
        new ProcessBuilder(python, "-W", "ignore", "src/test/python/object_store.py")
            .redirectErrorStream(true)
            .start();
    endpoint = "http://127.0.0.1:" + store.inputReader(StandardCharsets.UTF_8).readLine();
  }

  @AfterAll
  static void stopStore() throws IOException {
    FileSystem.closeAll();
    store.destroy();
  }

  @Override
  public SparkConf conf() {
    SparkConf conf = withoutCodegen(super.conf());
    Map.of(
            "impl", WatchedS3.class.getName(),
            "endpoint", endpoint,
            "endpoint.region", "us-east-1",
            "path.style.access", "true",
            "connection.ssl.enabled", "false",
            "aws.credentials.provider", "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "access.key", "test",
            "secret.key", "test",
            "fast.upload.buffer", "array",
            "input.stream.type", "classic")
        .forEach((key, value) -> conf.set("spark.hadoop.fs.s3a." + key, value));
    return conf.set("spark.hadoop.fs.file.impl", WatchedDisk.class.getName())
        .set("spark.hadoop.fs.file.impl.disable.cache", "true")
        .set("spark.hadoop.fs.other.impl", OtherDisk.class.getName());
  }

  private static void reach(String step) {
    ThrowingCallable hook = HOOKS.remove(step);
    Throwable thrown = hook == null ? null : catchThrowable(hook);
    if (thrown != null) {
      throw thrown instanceof Error error ? error : new AssertionError(thrown);
    }
  }

  private static boolean isLock(Path file) {
    return file.getName().startsWith("_commit-");
  }

  /** Has a hook as a manifest is staged, and one as its writer reads the current one again. */
  public static class WatchedDisk extends RawLocalFileSystem {
    private static final ThreadLocal<Boolean> HAS_STAGED = ThreadLocal.withInitial(() -> false);

    @Override
    public FSDataOutputStream create(
        Path file, boolean overwrite, int buffer, short copies, long block, Progressable progress)
        throws IOException {
      FSDataOutputStream out = super.create(file, overwrite, buffer, copies, block, progress);
      if (file.getName().endsWith(".json")) {
        reach(STAGING);
        HAS_STAGED.set(true);
      }
      return out;
    }

    @Override
    public FSDataInputStream open(Path file, int buffer) throws IOException {
      boolean hasStaged = HAS_STAGED.get();
      HAS_STAGED.remove();
      FSDataInputStream in = super.open(file, buffer);
      if (hasStaged) {
        reach(LOCKED);
      }
      return in;
    }
  }

  /** A file system that is not known to replace files by a rename, or to hide unfinished ones. */
  public static class OtherDisk extends WatchedDisk {
    @Override
    public URI getUri() {
      return URI.create("other:///");
    }
  }

  /** Has a hook just before the manifest is put. */
  public static class WatchedS3 extends S3AFileSystem {
    @Override
    public FSDataOutputStream create(Path file, boolean overwrite) throws IOException {
      if (file.getName().equals("snapshot.json")) {
        reach(LOCKED);
      }
      return super.create(file, overwrite);
    }

    @Override
    @SuppressWarnings("rawtypes")
    public FSDataOutputStreamBuilder createFile(Path file) {
      reach(LOCKED);
      return super.createFile(file);
    }
  }

  private void startWithThreeRows(String scheme) {
    HOOKS.clear();
    path =
        (scheme.equals("s3a") ? "s3a://bucket" : scheme + ":" + scratch) + "/" + UUID.randomUUID();
    write(rows(0, 3), SaveMode.ErrorIfExists);
  }

  private Dataset<Long> rows(long from, long to) {
    return spark().range(from, to, 1, 1);
  }

  private void write(Dataset<?> rows, SaveMode mode) {
    rows.write().format("tensor").option("format", "snapshot").mode(mode).save(path);
  }

  /** Lets another write run from start to end while this one's task waits. */
  private void overtaken(Dataset<Long> rows, SaveMode mode, ThrowingCallable other) {
    HOOKS.put(IN_JOB, () -> inThread(other).join());
    write(
        rows.filter(
            (FilterFunction<Long>)
                id -> {
                  reach(IN_JOB);
                  return true;
                }),
        mode);
  }

  private static CompletableFuture<Throwable> inThread(ThrowingCallable call) {
    return CompletableFuture.supplyAsync(
        () -> catchThrowable(call), work -> new Thread(work).start());
  }

  private List<Long> ids() {
    return spark().read().format("tensor").load(path).as(Encoders.LONG()).collectAsList();
  }

  private FileSystem system() throws IOException {
    Configuration conf = spark().sessionState().newHadoopConf();
    return new Path(path).getFileSystem(conf);
  }

  private List<Path> files(String under) throws IOException {
    return Arrays.stream(system().listStatus(new Path(path + under)))
        .map(FileStatus::getPath)
        .toList();
  }

  private void makeLocksOld() throws IOException {
    for (Path lock : files("").stream().filter(SnapshotCommitTest::isLock).toList()) {
      if (path.startsWith("s3a")) {
        URI.create(endpoint + "/age" + lock.toUri().getPath()).toURL().openStream().close();
      } else {
        system().setTimes(lock, System.currentTimeMillis() - Duration.ofHours(1).toMillis(), -1);
      }
    }
  }

  /** S3A has conditional writes from Hadoop 3.4.2. */
  private boolean breaksLocks() {
    return path.startsWith("file")
        || (path.startsWith("s3a")
            && VersionUtil.compareVersions(VersionInfo.getVersion(), "3.4.2") >= 0);
  }

  @ParameterizedTest
  @ValueSource(strings = {"file", "s3a", "other"})
  @Tag("line")
  void anAppendFollowsWhatCameFirstAndAnOverwriteFails(String scheme) throws IOException {
    startWithThreeRows(scheme);
    overtaken(rows(4, 5), SaveMode.Append, () -> write(rows(3, 4), SaveMode.Append));
    assertThat(ids()).containsExactly(0L, 1L, 2L, 3L, 4L);
    overtaken(rows(7, 8), SaveMode.Append, () -> write(rows(6, 7), SaveMode.Overwrite));
    assertRefused(
        () -> overtaken(rows(0, 1), SaveMode.Overwrite, () -> write(rows(8, 9), SaveMode.Append)),
        "since this overwrite began");
    assertThat(ids()).containsExactly(6L, 7L, 8L);
    assertThat(files("/_blocks")).hasSize(3);
    assertThat(files("")).noneMatch(SnapshotCommitTest::isLock);
  }

  @Test
  @Tag("line")
  void everyModeIsAppliedToTheSnapshotThatIsThereAtTheCommit() {
    startWithThreeRows("file");
    assertRefused(
        () ->
            overtaken(
                rows(0, 1), SaveMode.Append, () -> write(rows(0, 1).toDF("n"), SaveMode.Overwrite)),
        "Cannot append");
    ThrowingCallable first = () -> write(rows(1, 2), SaveMode.ErrorIfExists);
    path += "-error";
    assertRefused(() -> overtaken(rows(0, 1), SaveMode.ErrorIfExists, first), "already");
    assertThat(ids()).containsExactly(1L);
    path += "-ignore";
    overtaken(rows(0, 1), SaveMode.Ignore, first);
    assertThat(ids()).containsExactly(1L);
    path += "-append";
    overtaken(rows(2, 3), SaveMode.Append, first);
    assertThat(ids()).containsExactly(1L, 2L);
  }

  /** Starts writes of one row each, whose tasks end at the same moment, and reads all the while. */
  private List<Long> race(long firstId, SaveMode... modes) {
    together = new CyclicBarrier(modes.length);
    List<CompletableFuture<Throwable>> writes = new ArrayList<>();
    for (SaveMode mode : modes) {
      Dataset<Long> row =
          rows(firstId + writes.size(), firstId + writes.size() + 1)
              .filter((FilterFunction<Long>) id -> together.await(1, TimeUnit.MINUTES) >= 0);
      writes.add(inThread(() -> write(row, mode)));
    }
    while (!path.startsWith("other") && !writes.stream().allMatch(CompletableFuture::isDone)) {
      assertThat(Snapshots.open(spark(), path).rows()).isPositive();
    }
    List<Long> succeeded = new ArrayList<>();
    for (int i = 0; i < modes.length; i++) {
      Throwable failure = writes.get(i).join();
      if (failure == null) {
        succeeded.add(firstId + i);
      } else {
        assertThat(failure).isInstanceOf(TensorException.class).hasMessageContaining("overwrite");
      }
    }
    return succeeded;
  }

  @ParameterizedTest
  @ValueSource(strings = {"file", "s3a", "other"})
  @Tag("line")
  void writersThatCommitAtOnceLoseNothing(String scheme) {
    startWithThreeRows(scheme);
    race(3, SaveMode.Append, SaveMode.Append, SaveMode.Append);
    assertThat(ids()).containsExactlyInAnyOrderElementsOf(LongStream.range(0, 6).boxed().toList());
    List<Long> winners = race(10, SaveMode.Overwrite, SaveMode.Overwrite);
    assertThat(ids()).hasSize(1).isEqualTo(winners);
    List<Long> both = race(20, SaveMode.Overwrite, SaveMode.Append);
    assertThat(ids()).containsExactly(both.size() == 2 ? 20L : winners.get(0), 21L);
  }

  @ParameterizedTest
  @ValueSource(strings = {"file", "s3a", "other"})
  @Tag("line")
  void aWriterThatStallsInItsCommitNeverUndoesAnother(String scheme) throws IOException {
    startWithThreeRows(scheme);
    List<Throwable> other = new ArrayList<>();
    HOOKS.put(
        LOCKED,
        () -> {
          makeLocksOld();
          other.add(inThread(() -> write(rows(4, 5), SaveMode.Append)).join());
        });
    Throwable stalled = catchThrowable(() -> write(rows(3, 4), SaveMode.Append));
    if (breaksLocks()) {
      assertThat(other).containsOnlyNulls();
      assertThat(stalled).isInstanceOf(TensorException.class);
      assertThat(ids()).containsExactly(0L, 1L, 2L, 4L);
    } else {
      assertThat(stalled).isNull();
      assertThat(other.get(0)).hasMessageContainingAll("If that job is dead, delete", "_commit-");
      assertThat(ids()).containsExactly(0L, 1L, 2L, 3L);
    }
  }

  @Test
  @Tag("line")
  void theLockOfAWriterThatNoStoreWouldStopIsNeverBroken() throws IOException {
    path = "file:" + scratch;
    write(rows(0, 3), SaveMode.ErrorIfExists);
    java.io.File lock =
        scratch.resolve("_commit-" + java.util.UUID.randomUUID() + "-unfenced.json").toFile();
    assertThat(lock.createNewFile()).isTrue();
    assertThat(lock.setLastModified(System.currentTimeMillis() - 120_000)).isTrue();
    assertRefused(() -> write(rows(3, 4), SaveMode.Append), "If that job is dead", lock.getName());
    // An older one is found before the query runs.
    assertThat(lock.setLastModified(System.currentTimeMillis() - 3_600_000)).isTrue();
    assertRefused(
        () -> write(rows(3, 4).where("raise_error('ran') IS NULL"), SaveMode.Append),
        lock.getName());
    assertThat(ids()).containsExactly(0L, 1L, 2L);
  }

  @Test
  @Tag("line")
  void aFullDiskAtTheFirstCommitLeavesNothing() throws IOException {
    path = "file:" + scratch;
    HOOKS.put(
        STAGING,
        () -> {
          var error = FSError.class.getDeclaredConstructor(Throwable.class);
          error.setAccessible(true);
          throw error.newInstance(new IOException("No space left on device"));
        });
    assertRefused(() -> write(rows(0, 3), SaveMode.ErrorIfExists), "No space left");
    assertThat(files("")).extracting(Path::getName).containsExactly("_blocks");
    assertThat(files("/_blocks")).isEmpty();
    write(rows(0, 2), SaveMode.ErrorIfExists);
    assertThat(ids()).containsExactly(0L, 1L);
  }
}
