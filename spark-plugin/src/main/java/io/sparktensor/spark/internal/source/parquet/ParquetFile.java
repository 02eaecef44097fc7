package io.sparktensor.spark.internal.source.parquet;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.formats.Damage;
import io.sparktensor.internal.formats.Split;
import io.sparktensor.spark.internal.compat.Shim;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.parquet.HadoopReadOptions;
import org.apache.parquet.column.ColumnDescriptor;
import org.apache.parquet.column.statistics.Statistics;
import org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.parquet.hadoop.metadata.BlockMetaData;
import org.apache.parquet.hadoop.metadata.ColumnChunkMetaData;
import org.apache.parquet.hadoop.util.HadoopInputFile;
import org.apache.parquet.schema.MessageType;
import org.jspecify.annotations.Nullable;

/** The row groups of one split. Parquet's library reads the footer, and the pages are read here. */
public final class ParquetFile implements AutoCloseable {
  private final Path path;
  private final Path readable;
  private final Configuration conf;
  private final long size;
  private final MessageType schema;
  private final Map<String, String> metadata;
  private final List<BlockMetaData> groups;
  private @Nullable PageInput input;

  /** Reads the footer, and holds nothing open until a page is asked for. */
  public static ParquetFile open(Path path, Configuration conf, Split split) throws IOException {
    try {
      return new ParquetFile(path, path, conf, split);
    } catch (NullPointerException e) {
      // That is how a library with no float16 fails on it.
      if (Shim.parquetFloat16() != null) {
        throw e;
      }
      return new ParquetFile(path, OlderParquetView.of(path), conf, split);
    }
  }

  private ParquetFile(Path path, Path readable, Configuration conf, Split split)
      throws IOException {
    this.path = path;
    this.readable = readable;
    this.conf = conf;
    HadoopInputFile file = HadoopInputFile.fromPath(readable, conf);
    this.size = file.getLength();
    try (ParquetFileReader reader =
        ParquetFileReader.open(
            file,
            HadoopReadOptions.builder(conf, readable)
                .withRange(split.start(), split.start() + split.length())
                .build())) {
      schema = reader.getFileMetaData().getSchema();
      metadata = reader.getFileMetaData().getKeyValueMetaData();
      groups = reader.getRowGroups().stream().filter(group -> group.getRowCount() > 0).toList();
    }
    for (BlockMetaData group : groups) {
      for (ColumnChunkMetaData chunk : group.getColumns()) {
        if (chunk.isEncrypted()) {
          throw new TensorException("It is encrypted. Read it with Spark's own parquet format.");
        }
        Damage.check(
            chunk.getStartingPos() >= 0
                && chunk.getTotalSize() >= 0
                && chunk.getTotalSize() <= size - chunk.getStartingPos(),
            "its footer promises more bytes than it holds");
      }
    }
  }

  /** Returns a path at which Spark's own reader can open it. */
  public Path readablePath() {
    return readable;
  }

  public long size() {
    return size;
  }

  public MessageType schema() {
    return schema;
  }

  public @Nullable String metadata(String key) {
    return metadata.get(key);
  }

  public int groups() {
    return groups.size();
  }

  public long rows(int group) {
    return groups.get(group).getRowCount();
  }

  /** Returns those of a top-level column of single values, or null. */
  public @Nullable Statistics<?> statistics(int group, String name) {
    return groups.get(group).getColumns().stream()
        .filter(chunk -> Arrays.equals(chunk.getPath().toArray(), new String[] {name}))
        .findFirst()
        .map(ColumnChunkMetaData::getStatistics)
        .orElse(null);
  }

  public long bytesRead() {
    return input == null ? 0 : input.bytes;
  }

  /** Returns the time that reading and expanding pages has taken. */
  public long busyNanos() {
    return input == null ? 0 : input.nanos;
  }

  /** Opens the one leaf column whose path starts so. */
  Pages pages(int group, String... prefix) throws IOException {
    List<ColumnChunkMetaData> chunks =
        groups.get(group).getColumns().stream()
            .filter(
                chunk ->
                    Arrays.equals(Arrays.copyOf(chunk.getPath().toArray(), prefix.length), prefix))
            .toList();
    Damage.check(chunks.size() == 1, "its schema does not match its columns");
    ColumnDescriptor column = schema.getColumnDescription(chunks.get(0).getPath().toArray());
    input = input == null ? new PageInput(path, conf) : input;
    return new Pages(column, new ChunkBytes(input, chunks.get(0)));
  }

  @Override
  public void close() {
    if (input != null) {
      Failures.closeAll(List.of(input));
    }
  }
}
