package io.sparktensor.internal.parquet;

import io.sparktensor.TensorException;
import java.util.ArrayList;
import java.util.List;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/**
 * A field of a file, and the field of the table that it is read as. It is made from the schemas
 * alone, so a file that does not fit is refused before any page is read.
 *
 * @param children one for each child of the wanted field, and null for those that the file lacks
 */
record FieldMatch(SchemaNode node, Field wanted, List<@Nullable FieldMatch> children) {
  /** Matches all that is inside the field, or refuses a type that cannot hold the file's values. */
  static FieldMatch of(SchemaNode node, Field wanted, FieldSelector selector) {
    if (node.isAlwaysNull()) {
      return new FieldMatch(node, wanted, List.of());
    }
    SchemaNode.Kind kind =
        switch (wanted.getType().getTypeID()) {
          case List -> SchemaNode.Kind.LIST;
          case Map -> SchemaNode.Kind.MAP;
          case Struct -> SchemaNode.Kind.STRUCT;
          default -> SchemaNode.Kind.LEAF;
        };
    if (kind != node.kind()) {
      throw typeMismatch(ParquetTypes.field("", node, null, null).getType(), wanted);
    }
    if (kind == SchemaNode.Kind.LEAF && !ConvertedValues.canRead(node, wanted)) {
      throw typeMismatch(ParquetTypes.type(node, null), wanted);
    }
    if (node.leaves().findAny().isEmpty()) {
      throw typeMismatch("a struct with no fields", wanted);
    }
    return inside(node, wanted, selector, kind != SchemaNode.Kind.STRUCT);
  }

  private static FieldMatch inside(
      SchemaNode node, Field wanted, FieldSelector selector, boolean byPosition) {
    List<@Nullable FieldMatch> children = new ArrayList<>();
    List<FieldSelector> selectors = selector.childrenOf(wanted);
    for (Field field : wanted.getChildren()) {
      FieldSelector own = selectors.get(children.size());
      SchemaNode stored =
          byPosition ? node.children().get(children.size()) : own.findIn(node.children());
      if (stored == null) {
        children.add(null);
      } else {
        boolean isEntry = node.kind() == SchemaNode.Kind.MAP;
        children.add(isEntry ? inside(stored, field, own, true) : of(stored, field, own));
      }
    }
    return new FieldMatch(node, wanted, children);
  }

  private static TensorException typeMismatch(Object stored, Field wanted) {
    return new TensorException(
        "This file holds %s, where the table has %s. Write it again, or leave the column out with select."
            .formatted(stored, wanted.getType()));
  }
}
