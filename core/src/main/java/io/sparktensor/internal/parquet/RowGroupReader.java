package io.sparktensor.internal.parquet;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.ForeignTensor;
import java.io.IOException;
import java.util.stream.IntStream;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName;
import org.jspecify.annotations.Nullable;

/** Decodes the columns of one row group. It is not thread-safe. */
public final class RowGroupReader {
  public static final String MISMATCH = "its schema does not match its columns";

  private static final int SAMPLE_VALUES = 1 << 16;
  private static final int SAMPLE_BYTES = 16 << 20;

  final FileSchema schema;
  private final Footer.Group group;
  private final PageInput input;

  public RowGroupReader(Footer footer, int group, PageInput input) {
    this.schema = footer.schema();
    this.group = footer.groups().get(group);
    this.input = input;
  }

  /** Adds a whole column to a block, in a type that holds its values. A missing column is null. */
  public void addAll(String name, Field wanted, ColumnBuilder to) throws IOException {
    addAll(FieldSelector.named(name), wanted, to);
  }

  /** Adds the column that a selector finds, with the names and the order of the wanted fields. */
  public void addAll(FieldSelector selector, Field wanted, ColumnBuilder to) throws IOException {
    SchemaNode node = schema.column(selector);
    if (node == null || node.isAlwaysNull()) {
      IntStream.range(0, group.rows()).forEach(row -> to.addNull());
      return;
    }
    NestedValues values = NestedValues.of(this, FieldMatch.of(node, wanted, selector), true);
    values.addRows(group.rows(), to);
    for (DataPages leaf : values.leaves) {
      CorruptFile.check(!leaf.advance(), "a column has too many rows");
    }
  }

  public void addAll(String name, ForeignTensor type, ColumnBuilder to) throws IOException {
    to.expect(group.bytes(schema, name));
    tensors(name, type).addNext(group.rows(), to);
  }

  /** Opens a column of any type, to be added to blocks a few rows at a time. */
  public NestedValues nested(String name, Field wanted) {
    return NestedValues.of(
        this, FieldMatch.of(column(name), wanted, FieldSelector.named(name)), false);
  }

  /** Opens a column of numbers or, with no dtype, of strings, bytes or cells. */
  public ColumnValues flat(String name, @Nullable DType dtype) {
    SchemaNode node = column(name);
    CorruptFile.check(
        node.kind() == SchemaNode.Kind.LEAF
            && (dtype != null || node.physical() == PrimitiveTypeName.BINARY),
        MISMATCH);
    return new FlatValues(pages(node), dtype);
  }

  /** Opens a column of lists of numbers, as the bytes of Spark's {@code UnsafeArrayData}. */
  public ColumnValues arrays(String name, DType dtype) {
    SchemaNode node = column(name);
    return new ArrayValues(new ListLeaf(this, node, node, dtype), dtype.bytes());
  }

  /** Opens a column of Arrow's or Ray's tensors, as cells. */
  public ColumnValues tensors(String name, ForeignTensor type) {
    return new ForeignValues(this, column(name), type);
  }

  /** Estimates a column's decoded bytes, from the first values of its compact text. */
  public double sampledBytes(String name) throws IOException {
    FileSchema.LeafRange range = requireNonNull(schema.find(name));
    double bytes = 0;
    for (int i = range.from(); i < range.to(); i++) {
      if (!group.compact().get(i)) {
        bytes += (double) group.bytes(schema, i, i + 1);
        continue;
      }
      FlatValues values = new FlatValues(pages(schema.leaves.get(i)), null);
      long entries = group.chunks().get(i).entries();
      long count = 0;
      long sum = 0;
      for (; count < Math.min(entries, SAMPLE_VALUES) && sum < SAMPLE_BYTES; count++) {
        values.next();
        sum += Integer.BYTES + (values.isNull ? 0L : values.length);
      }
      bytes += (double) sum / (double) Math.max(1, count) * (double) entries;
    }
    return bytes;
  }

  /** Returns about what a leaf's values take once they are decoded. */
  long expectedBytes(SchemaNode leaf) {
    int index = schema.indexOf(leaf);
    return group.bytes(schema, index, index + 1);
  }

  DataPages pages(SchemaNode leaf) {
    return new DataPages(leaf.descriptor(), input, group.chunks().get(schema.indexOf(leaf)));
  }

  private SchemaNode column(String name) {
    return requireNonNull(schema.find(name)).node();
  }
}
