package io.sparktensor.internal.parquet;

import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.FileLimits;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.stream.Stream;
import org.apache.parquet.column.ColumnDescriptor;
import org.apache.parquet.format.FieldRepetitionType;
import org.apache.parquet.format.LogicalType;
import org.apache.parquet.format.SchemaElement;
import org.apache.parquet.schema.PrimitiveType;
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName;
import org.apache.parquet.schema.Type.Repetition;
import org.jspecify.annotations.Nullable;

/**
 * A field of a Parquet schema. Parquet's several ways to store a list all become one kind of node.
 *
 * @param defined the definition level from which on it is not null
 * @param repeats for a list or a map, the repetition level of every item but the first
 * @param children a struct's fields, or the one item of a list or a map
 */
record SchemaNode(
    Kind kind,
    SchemaElement element,
    List<String> path,
    int defined,
    int repeats,
    List<SchemaNode> children) {
  enum Kind {
    LEAF,
    STRUCT,
    LIST,
    MAP
  }

  String name() {
    return element.getName();
  }

  /** Reads the fields of a group from a footer's schema, which lists them depth first. */
  static List<SchemaNode> fields(
      int count, Iterator<SchemaElement> rest, List<String> path, int defined, int repeats) {
    CorruptFile.check(path.size() < FileLimits.NESTING, "its schema nests without end");
    List<SchemaNode> fields = new ArrayList<>();
    while (fields.size() < count) {
      CorruptFile.check(rest.hasNext(), "its schema is cut short");
      fields.add(of(rest.next(), rest, path, defined, repeats));
    }
    return fields;
  }

  private static SchemaNode of(
      SchemaElement element,
      Iterator<SchemaElement> rest,
      List<String> above,
      int definedAbove,
      int repeatsAbove) {
    CorruptFile.check(element.isSetRepetition_type(), "a field of its schema has no repetition");
    FieldRepetitionType repetition = element.getRepetition_type();
    boolean repeated = repetition == FieldRepetitionType.REPEATED;
    int defined = definedAbove + (repetition == FieldRepetitionType.REQUIRED ? 0 : 1);
    int repeats = repeatsAbove + (repeated ? 1 : 0);
    List<String> path = Stream.concat(above.stream(), Stream.of(element.getName())).toList();
    List<SchemaNode> fields = fields(element.getNum_children(), rest, path, defined, repeats);
    Kind kind = fields.isEmpty() && element.isSetType() ? Kind.LEAF : Kind.STRUCT;
    SchemaNode own = new SchemaNode(kind, element, path, defined, repeats, fields).collapsed();
    // A repeated field is a list of itself, unless its parent says that it is the list.
    return repeated
        ? new SchemaNode(Kind.LIST, element, path, definedAbove, repeats, List.of(own))
        : own;
  }

  private SchemaNode collapsed() {
    if (children.size() != 1 || !children.get(0).isRepeated()) {
      return this;
    }
    SchemaNode item = children.get(0).children.get(0);
    int fields = item.kind == Kind.STRUCT ? item.children.size() : 0;
    String annotation = annotation();
    if (annotation.startsWith("MAP") && fields == 2) {
      return new SchemaNode(Kind.MAP, element, path, defined, repeats + 1, List.of(item));
    }
    // Older writers have no group around the element.
    boolean wrapped =
        fields == 1
            && !item.children.get(0).isRepeated()
            && !item.name().equals("array")
            && !item.name().equals(name() + "_tuple");
    return annotation.equals("LIST")
        ? new SchemaNode(
            Kind.LIST, element, path, defined, repeats + 1, wrapped ? item.children : List.of(item))
        : this;
  }

  /**
   * Returns the name of its logical type, or else of the older converted type. It is "?" for a type
   * that the library does not know, such as float16 in Spark 3.5.
   */
  String annotation() {
    if (element.isSetLogicalType()) {
      LogicalType._Fields logical = element.getLogicalType().getSetField();
      return logical == null ? "?" : logical.name();
    }
    return element.isSetConverted_type() ? element.getConverted_type().name() : "";
  }

  /** Returns whether it has the type that writers give a field of nothing but nulls. */
  boolean isAlwaysNull() {
    return kind == Kind.LEAF && annotation().equals("UNKNOWN");
  }

  Stream<SchemaNode> leaves() {
    return kind == Kind.LEAF ? Stream.of(this) : children.stream().flatMap(SchemaNode::leaves);
  }

  private boolean isRepeated() {
    return element.getRepetition_type() == FieldRepetitionType.REPEATED;
  }

  /** Describes a leaf to the Parquet library. */
  ColumnDescriptor descriptor() {
    PrimitiveType type =
        new PrimitiveType(Repetition.OPTIONAL, physical(), element.getType_length(), name());
    return new ColumnDescriptor(path.toArray(String[]::new), type, repeats, defined);
  }

  PrimitiveTypeName physical() {
    String name = element.getType().name();
    return name.equals("BYTE_ARRAY") ? PrimitiveTypeName.BINARY : PrimitiveTypeName.valueOf(name);
  }

  /** Finds a field by its exact name or else in any letter case, as Delta matches names. */
  static @Nullable SchemaNode find(List<SchemaNode> fields, String name) {
    return fields.stream()
        .filter(field -> field.name().equals(name))
        .findFirst()
        .or(() -> fields.stream().filter(field -> field.name().equalsIgnoreCase(name)).findFirst())
        .orElse(null);
  }
}
