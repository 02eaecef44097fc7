package io.sparktensor.spark.internal.source.parquet;

import io.sparktensor.internal.Failures;
import io.sparktensor.internal.block.LinkedFiles;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.FileRange;
import io.sparktensor.internal.parquet.ColumnChunk;
import io.sparktensor.internal.parquet.FileSchema;
import io.sparktensor.internal.parquet.Footer;
import io.sparktensor.internal.parquet.RowGroupReader;
import io.sparktensor.spark.internal.compat.Shim;
import java.io.IOException;
import java.util.BitSet;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.parquet.HadoopReadOptions;
import org.apache.parquet.column.statistics.Statistics;
import org.apache.parquet.crypto.ParquetCryptoRuntimeException;
import org.apache.parquet.format.converter.ParquetMetadataConverter;
import org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.parquet.hadoop.metadata.BlockMetaData;
import org.apache.parquet.hadoop.metadata.ColumnChunkMetaData;
import org.apache.parquet.hadoop.metadata.ColumnPath;
import org.apache.parquet.hadoop.metadata.ParquetMetadata;
import org.apache.parquet.hadoop.util.HadoopInputFile;
import org.apache.parquet.schema.MessageType;
import org.jspecify.annotations.Nullable;

/**
 * The row groups of one split of a Parquet file. The Parquet library reads the footer, so that the
 * split has exactly the row groups that Spark's own reader gives it. Core decodes the pages.
 */
public final class ParquetFile implements AutoCloseable {
  private final Path path;
  private final Path readable;
  private final Configuration conf;
  private final long size;
  private final ParquetMetadata metadata;
  private final List<BlockMetaData> groups;
  private final List<ColumnPath> leaves;
  private final Footer footer;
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
      metadata = reader.getFooter();
      groups = reader.getRowGroups().stream().filter(group -> group.getRowCount() > 0).toList();
    }
    leaves = messageType().getPaths().stream().map(ColumnPath::get).toList();
    ParquetMetadata schemaOnly = new ParquetMetadata(metadata.getFileMetaData(), List.of());
    footer =
        new Footer(
            new FileSchema.Shared()
                .of(new ParquetMetadataConverter().toParquetMetadata(1, schemaOnly)),
            groups.stream().map(this::checked).toList(),
            0);
  }

  private Footer.Group checked(BlockMetaData group) {
    List<ColumnChunk> chunks = group.getColumns().stream().map(this::checked).toList();
    CorruptFile.check(
        group.getColumns().stream().map(ColumnChunkMetaData::getPath).toList().equals(leaves),
        RowGroupReader.MISMATCH);
    return new Footer.Group(Footer.Group.checkedRows(group.getRowCount()), chunks, new BitSet());
  }

  private ColumnChunk checked(ColumnChunkMetaData stored) {
    if (stored.isEncrypted()) {
      throw ColumnChunk.encrypted();
    }
    ColumnChunk chunk =
        new ColumnChunk(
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

  public FileSchema schema() {
    return footer.schema();
  }

  public MessageType messageType() {
    return metadata.getFileMetaData().getSchema();
  }

  public @Nullable String metadata(String key) {
    return metadata.getFileMetaData().getKeyValueMetaData().get(key);
  }

  public int groups() {
    return groups.size();
  }

  public long rows(int group) {
    return groups.get(group).getRowCount();
  }

  /** Returns the statistics of a top-level column of single values, or null. */
  public @Nullable Statistics<?> statistics(int group, String name) {
    int leaf = leaves.indexOf(ColumnPath.get(name));
    return leaf < 0 ? null : groups.get(group).getColumns().get(leaf).getStatistics();
  }

  /** The first call opens the file. */
  public RowGroupReader reader(int group) throws IOException {
    input = input == null ? HadoopPages.open(path, conf) : input;
    return new RowGroupReader(footer, group, input);
  }

  /** Returns null unless it is a local file that can be linked. */
  public LinkedFiles.@Nullable Link linkIn(LinkedFiles files) {
    try {
      return path.getFileSystem(conf) instanceof LocalFileSystem disk
          ? files.link(disk.pathToFile(path).toPath(), size)
          : null;
    } catch (IOException e) {
      throw Failures.rethrow(e);
    }
  }

  public long bytesRead() {
    return input == null ? 0 : input.bytesRead();
  }

  public long busyNanos() {
    return input == null ? 0 : input.busyNanos();
  }

  @Override
  public void close() {
    if (input != null) {
      Failures.closeAll(List.of(input));
    }
  }
}
