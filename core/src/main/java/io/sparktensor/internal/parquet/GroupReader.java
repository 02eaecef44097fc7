package io.sparktensor.internal.parquet;

import io.sparktensor.internal.dataset.ColumnBuilder;
import io.sparktensor.internal.formats.Damage;
import io.sparktensor.internal.formats.FileBytes;
import io.sparktensor.internal.formats.ForeignTensor;
import java.io.IOException;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.parquet.schema.MessageType;

/** Decodes whole columns of one file's row groups into blocks. One thread uses it. */
public final class GroupReader extends RowGroups {
  private final Footer footer;
  private final PageInput input;

  public GroupReader(Footer footer, FileBytes file, boolean local) {
    this.footer = footer;
    this.input = new PageInput(file, local);
  }

  /** Adds a column as a type that holds its values. If the file lacks it, they are null. */
  public void add(int group, String name, Field wanted, ColumnBuilder to) throws IOException {
    Node node = Node.find(footer.schema().columns, name);
    int rows = footer.groups().get(group).rows();
    if (node == null || (node.kind() == Node.Kind.LEAF && node.annotation().equals("UNKNOWN"))) {
      IntStream.range(0, rows).forEach(row -> to.addNull());
      return;
    }
    NestedValues values = NestedValues.of(this, group, node, wanted);
    values.addRows(rows, to);
    for (Pages leaf : values.leaves) {
      Damage.check(!leaf.advance(), "a column has too many rows");
    }
  }

  public void add(int group, String name, ForeignTensor type, ColumnBuilder to) throws IOException {
    new ForeignValues(this, group, name, type).addNext(footer.groups().get(group).rows(), to);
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
