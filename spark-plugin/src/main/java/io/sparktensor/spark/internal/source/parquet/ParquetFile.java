package io.sparktensor.spark.internal.source.parquet;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.formats.FileRange;
import io.sparktensor.internal.parquet.ColumnChunk;
import io.sparktensor.internal.parquet.PageInput;
import io.sparktensor.internal.parquet.RowGroups;
import io.sparktensor.spark.internal.compat.Shim;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.parquet.HadoopReadOptions;
import org.apache.parquet.column.statistics.Statistics;
import org.apache.parquet.crypto.ParquetCryptoRuntimeException;
import org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.parquet.hadoop.metadata.BlockMetaData;
import org.apache.parquet.hadoop.metadata.ColumnChunkMetaData;
import org.apache.parquet.hadoop.util.HadoopInputFile;
import org.apache.parquet.schema.MessageType;
import org.jspecify.annotations.Nullable;

/** The row groups of one split. Parquet's library reads the footer, and core the pages. */
public final class ParquetFile extends RowGroups implements AutoCloseable {
  private final Path path;
  private final Path readable;
  private final Configuration conf;
  private final long size;
  private final MessageType schema;
  private final Map<String, String> metadata;
  private final List<BlockMetaData> groups;
  private final List<List<ColumnChunk>> chunks;
  private @Nullable HadoopPages input;

  /** Reads the footer, and holds nothing open until a page is asked for. */
  public static ParquetFile open(Path path, Configuration conf, FileRange split)
      throws IOException {
    try {
      return new ParquetFile(path, path, conf, split);
    } catch (ParquetCryptoRuntimeException e) {
      throw ColumnChunk.encrypted();
    } catch (NullPointerException e) {
      // That is how a library with no float16 fails on it.
      if (Shim.parquetFloat16() != null) {
        throw e;
      }
      return new ParquetFile(path, OlderParquetView.of(path), conf, split);
    }
  }

  private ParquetFile(Path path, Path readable, Configuration conf, FileRange split)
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
    chunks =
        groups.stream()
            .map(group -> group.getColumns().stream().map(this::checked).toList())
            .toList();
  }

  private ColumnChunk checked(ColumnChunkMetaData stored) {
    if (stored.isEncrypted()) {
      throw ColumnChunk.encrypted();
    }
    ColumnChunk chunk =
        new ColumnChunk(
            Arrays.asList(stored.getPath().toArray()),
            stored.getStartingPos(),
            stored.getTotalSize(),
            stored.getTotalUncompressedSize(),
            stored.getValueCount(),
            stored.getCodec());
    chunk.requireInside(size);
    return chunk;
  }

  /** Returns a path at which Spark's own reader can open it. */
  public Path readablePath() {
    return readable;
  }

  public long size() {
    return size;
  }

  @Override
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

  @Override
  protected List<ColumnChunk> chunks(int group) {
    return chunks.get(group);
  }

  @Override
  protected PageInput open() throws IOException {
    input = HadoopPages.open(path, conf);
    return input;
  }

  @Override
  public void close() {
    if (input != null) {
      Failures.closeAll(List.of(input));
    }
  }
}
