package io.sparktensor.internal.parquet;

import io.sparktensor.internal.formats.CorruptFile;
import java.io.IOException;
import java.util.List;
import org.apache.parquet.column.ColumnDescriptor;
import org.apache.parquet.schema.MessageType;
import org.jspecify.annotations.Nullable;

/** The row groups of one file, whoever has read its footer. */
public abstract class RowGroups {
  static final String MISMATCH = "its schema does not match its columns";

  private @Nullable PageInput input;

  public abstract MessageType schema();

  protected abstract List<ColumnChunk> chunks(int group);

  /** Returns the chunks among which a column's are. */
  List<ColumnChunk> chunks(int group, String column) {
    return chunks(group);
  }

  /** Returns whether a leaf's old dates or times are in another calendar than they are read in. */
  boolean isLegacy(SchemaNode leaf) {
    return false;
  }

  /** Returns about what a leaf's values take once they are decoded, or 0 if that is unknown. */
  long expectedBytes(int group, SchemaNode leaf) {
    return 0;
  }

  /** Is called once, when the first page is asked for. */
  protected abstract PageInput open() throws IOException;

  public final long bytesRead() {
    return input == null ? 0 : input.bytes;
  }

  /** Returns the time that reading and expanding pages has taken. */
  public final long busyNanos() {
    return input == null ? 0 : input.nanos;
  }

  /** Opens the one leaf column whose path starts so. */
  final DataPages pages(int group, String... prefix) throws IOException {
    List<String> start = List.of(prefix);
    List<ColumnChunk> found =
        chunks(group, prefix[0]).stream()
            .filter(chunk -> chunk.path().size() >= prefix.length)
            .filter(chunk -> chunk.path().subList(0, prefix.length).equals(start))
            .toList();
    CorruptFile.check(found.size() == 1, MISMATCH);
    ColumnDescriptor column =
        schema().getColumnDescription(found.get(0).path().toArray(String[]::new));
    input = input == null ? open() : input;
    return new DataPages(column, new ChunkBytes(input, found.get(0)));
  }
}
