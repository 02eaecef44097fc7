package io.sparktensor.internal.parquet;

import static java.util.Objects.requireNonNull;

import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.formats.CorruptFile;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Assembles a column of any type from the levels of its leaves, into a block's column. */
public abstract class NestedValues {
  /** All leaves that are read. Each has an entry for a null or an empty list above it. */
  final List<DataPages> leaves;

  private NestedValues(List<DataPages> leaves) {
    this.leaves = leaves;
  }

  /** Adds the next value. */
  abstract void add(ColumnBuilder to) throws IOException;

  /** Adds the next rows of a top-level column. */
  public void addRows(int rows, ColumnBuilder to) throws IOException {
    for (int row = 0; row < rows; row++) {
      add(to);
    }
  }

  /** Adds the items of a list, which has at least one. */
  void addItems(int repeats, ColumnBuilder to) throws IOException {
    DataPages first = leaves.get(0);
    do {
      add(to);
    } while (first.advance() && first.repetitions.peek() == repeats);
  }

  /**
   * Reads only the fields of a struct that are wanted. Those that the file lacks are null.
   *
   * @param oneBlock whether all rows go into one block, whose buffers can then be sized in advance
   */
  static NestedValues of(RowGroupReader group, FieldMatch match, boolean oneBlock) {
    SchemaNode node = match.node();
    if (node.isAlwaysNull()) {
      return nulls(group.pages(node), node);
    }
    if (node.kind() == SchemaNode.Kind.LEAF) {
      DataPages pages = group.pages(node);
      ColumnValues values =
          ConvertedValues.of(pages, node, match.wanted(), group.schema.calendar.appliesTo(node));
      return leaf(pages, values, oneBlock ? group.expectedBytes(node) : 0);
    }
    if (node.kind() != SchemaNode.Kind.STRUCT) {
      return list(node, of(group, requireNonNull(match.children().get(0)), oneBlock));
    }
    List<@Nullable NestedValues> fields = new ArrayList<>();
    List<DataPages> leaves = new ArrayList<>();
    for (FieldMatch field : match.children()) {
      NestedValues values = field == null ? null : of(group, field, oneBlock);
      fields.add(values);
      leaves.addAll(values == null ? List.of() : values.leaves);
    }
    if (leaves.isEmpty()) {
      // The file has none of the fields. Any other tells in which rows the struct itself is null.
      return structOfNulls(
          group.pages(node.leaves().findFirst().orElseThrow()), node, fields.size());
    }
    return struct(node, fields, leaves);
  }

  /** Returns the next definition level, and skips the value if that is below {@code needed}. */
  final int skipIfBelow(int needed) throws IOException {
    int level = ready(leaves.get(0)).definitions.peek();
    if (level < needed) {
      for (DataPages leaf : leaves) {
        ready(leaf).repetitions.next();
        leaf.definitions.next();
        leaf.left--;
      }
    }
    return level;
  }

  private static DataPages ready(DataPages leaf) throws IOException {
    CorruptFile.check(leaf.advance(), "a column has too few rows");
    return leaf;
  }

  /** Skips all entries that a leaf has inside one value of {@code node}, and reads no value. */
  private static void skipValue(DataPages leaf, SchemaNode node) throws IOException {
    do {
      ready(leaf).repetitions.next();
      leaf.definitions.next();
      leaf.left--;
    } while (leaf.advance() && leaf.repetitions.peek() > node.repeats());
  }

  private static NestedValues nulls(DataPages pages, SchemaNode node) {
    return new NestedValues(List.of(pages)) {

      @Override
      void add(ColumnBuilder to) throws IOException {
        skipValue(pages, node);
        to.addNull();
      }
    };
  }

  private static NestedValues structOfNulls(DataPages pages, SchemaNode node, int fields) {
    return new NestedValues(List.of(pages)) {

      @Override
      void add(ColumnBuilder to) throws IOException {
        if (skipIfBelow(node.defined()) < node.defined()) {
          to.addNull();
          return;
        }
        skipValue(pages, node);
        for (int i = 0; i < fields; i++) {
          to.child(i).addNull();
        }
        to.endRow();
      }
    };
  }

  private static NestedValues leaf(DataPages pages, ColumnValues values, long expectedBytes) {
    return new NestedValues(List.of(pages)) {

      private void addNext(int count, ColumnBuilder to) throws IOException {
        to.expect(expectedBytes);
        values.addNext(count, to);
      }

      @Override
      void add(ColumnBuilder to) throws IOException {
        ready(pages).repetitions.next();
        addNext(1, to);
      }

      @Override
      public void addRows(int rows, ColumnBuilder to) throws IOException {
        addNext(rows, to);
      }

      /** Adds the items in runs. In version 1 pages, a list may go on in the next page. */
      @Override
      void addItems(int repeats, ColumnBuilder to) throws IOException {
        ready(pages).repetitions.next();
        int run = 1 + pages.repetitions.skipWhile(repeats, pages.left - 1);
        while (run > 0) {
          addNext(run, to);
          run = pages.advance() ? pages.repetitions.skipWhile(repeats, pages.left) : 0;
        }
      }
    };
  }

  private static NestedValues list(SchemaNode node, NestedValues item) {
    return new NestedValues(item.leaves) {

      @Override
      void add(ColumnBuilder to) throws IOException {
        int level = skipIfBelow(node.defined() + 1);
        if (level < node.defined()) {
          to.addNull();
          return;
        }
        if (level > node.defined()) {
          item.addItems(node.repeats(), to.child(0));
        }
        to.endRow();
      }
    };
  }

  private static NestedValues struct(
      SchemaNode node, List<@Nullable NestedValues> fields, List<DataPages> leaves) {
    return new NestedValues(leaves) {

      @Override
      void add(ColumnBuilder to) throws IOException {
        if (skipIfBelow(node.defined()) < node.defined()) {
          to.addNull();
          return;
        }
        for (int i = 0; i < fields.size(); i++) {
          NestedValues field = fields.get(i);
          if (field == null) {
            to.child(i).addNull();
          } else {
            field.add(to.child(i));
          }
        }
        to.endRow();
      }
    };
  }
}
