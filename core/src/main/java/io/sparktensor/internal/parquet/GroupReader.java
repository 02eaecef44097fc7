package io.sparktensor.internal.parquet;

import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.FileBytes;
import io.sparktensor.internal.formats.ForeignTensor;
import java.io.IOException;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.parquet.schema.MessageType;

/** Decodes whole columns of one file's row groups into blocks. One thread uses it. */
public final class GroupReader extends RowGroups {
  private static final int SAMPLE_VALUES = 1 << 16;
  private static final int SAMPLE_BYTES = 16 << 20;

  private final Footer footer;
  private final PageInput input;

  public GroupReader(Footer footer, FileBytes file, boolean local) {
    this.footer = footer;
    this.input = new PageInput(file, local);
  }

  /** Adds a column as a type that holds its values. If the file lacks it, they are null. */
  public void add(int group, String name, Field wanted, ColumnBuilder to) throws IOException {
    FileSchema.Place place = footer.schema().find(name);
    SchemaNode node = place == null ? null : place.node();
    int rows = footer.groups().get(group).rows();
    if (node == null
        || (node.kind() == SchemaNode.Kind.LEAF && node.annotation().equals("UNKNOWN"))) {
      IntStream.range(0, rows).forEach(row -> to.addNull());
      return;
    }
    NestedValues values = NestedValues.of(this, group, node, wanted);
    values.addRows(rows, to);
    for (DataPages leaf : values.leaves) {
      CorruptFile.check(!leaf.advance(), "a column has too many rows");
    }
  }

  public void add(int group, String name, ForeignTensor type, ColumnBuilder to) throws IOException {
    to.expect(footer.bytes(group, name));
    new ForeignValues(this, group, name, type).addNext(footer.groups().get(group).rows(), to);
  }

  /** Estimates a column's decoded bytes, from the first values of its compact text. */
  public double sampledBytes(int group, String name) throws IOException {
    FileSchema.Place place = Objects.requireNonNull(footer.schema().find(name));
    double bytes = 0;
    for (int i = place.from(); i < place.to(); i++) {
      ColumnChunk chunk = chunks(group).get(i);
      if (!footer.groups().get(group).compact().get(i)) {
        bytes += (double) footer.bytes(group, i, i + 1);
        continue;
      }
      FlatValues values = new FlatValues(pages(group, chunk.path().toArray(String[]::new)), null);
      long count = 0;
      long sum = 0;
      for (; count < Math.min(chunk.entries(), SAMPLE_VALUES) && sum < SAMPLE_BYTES; count++) {
        values.next();
        sum += Integer.BYTES + (values.isNull ? 0L : values.length);
      }
      bytes += (double) sum / (double) Math.max(1, count) * (double) chunk.entries();
    }
    return bytes;
  }

  @Override
  List<ColumnChunk> chunks(int group, String column) {
    FileSchema.Place place = footer.schema().find(column);
    return place == null ? List.of() : chunks(group).subList(place.from(), place.to());
  }

  @Override
  boolean isLegacy(SchemaNode leaf) {
    return footer.schema().calendar.appliesTo(leaf);
  }

  @Override
  long expectedBytes(int group, SchemaNode leaf) {
    int width = ParquetTypes.width(leaf);
    return chunks(group, leaf.path().get(0)).stream()
        .filter(chunk -> chunk.path().equals(leaf.path()))
        .mapToLong(chunk -> width > 0 ? chunk.entries() * width : chunk.expandedBytes())
        .sum();
  }

  @Override
  public MessageType schema() {
    return footer.schema().message;
  }

  @Override
  protected List<ColumnChunk> chunks(int group) {
    return footer.groups().get(group).chunks();
  }

  @Override
  protected PageInput open() {
    return input;
  }
}
