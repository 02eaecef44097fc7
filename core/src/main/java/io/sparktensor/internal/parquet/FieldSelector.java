package io.sparktensor.internal.parquet;

import io.sparktensor.TensorException;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/**
 * Says how a table's column, or a field inside one, is found in a file.
 *
 * @param name its name in the files
 * @param anyCase whether another letter case matches too, where a file lacks this spelling
 * @param id its Parquet field id. If it has one, the name is not looked at
 * @param children one for each child of its Arrow field, or none to find those by name. A list's
 *     item and a map's entry, key and value are found by position, so only their own children
 *     matter
 */
public record FieldSelector(
    String name, boolean anyCase, @Nullable Integer id, List<FieldSelector> children) {
  /** Finds a field by this name, and all that is inside it by the names that the table has. */
  public static FieldSelector named(String name) {
    return new FieldSelector(name, true, null, List.of());
  }

  /** Returns, in lower case, those of some names that also occur in another spelling. */
  public static Set<String> twins(List<String> names) {
    Map<String, String> first = new HashMap<>();
    Set<String> twins = new HashSet<>();
    for (String name : names) {
      if (!first.computeIfAbsent(lower(name), none -> name).equals(name)) {
        twins.add(lower(name));
      }
    }
    return twins;
  }

  /** Finds a field by name. One of the {@link #twins} among its siblings must match exactly. */
  public static FieldSelector among(String name, Set<String> twins) {
    return new FieldSelector(
        name, twins.isEmpty() || !twins.contains(lower(name)), null, List.of());
  }

  /** Returns one selector for each child of the table's field. */
  List<FieldSelector> childrenOf(Field wanted) {
    if (!children.isEmpty()) {
      return children;
    }
    List<String> names = wanted.getChildren().stream().map(Field::getName).toList();
    Set<String> twins = twins(names);
    return names.stream().map(each -> among(each, twins)).toList();
  }

  private static String lower(String name) {
    return name.toLowerCase(Locale.ROOT);
  }

  /** Returns the one of a group's fields that is meant, or null if the group lacks it. */
  @Nullable SchemaNode findIn(List<SchemaNode> fields) {
    if (id == null) {
      SchemaNode exact = only(fields, field -> field.name().equals(name));
      return exact != null || !anyCase
          ? exact
          : only(fields, field -> lower(field.name()).equals(lower(name)));
    }
    if (fields.stream().noneMatch(field -> field.element().isSetField_id())) {
      throw new TensorException(
          "The table finds its columns by field id, and this file has no ids. Write the file again through the table.");
    }
    int wanted = id;
    SchemaNode found =
        only(
            fields,
            field -> field.element().isSetField_id() && field.element().getField_id() == wanted);
    // Pages are found by their path, so its name must be unique too.
    return found == null ? null : only(fields, field -> field.name().equals(found.name()));
  }

  private static @Nullable SchemaNode only(List<SchemaNode> fields, Predicate<SchemaNode> test) {
    SchemaNode found = null;
    for (SchemaNode field : fields) {
      if (test.test(field)) {
        if (found != null) {
          throw new TensorException(
              "This file has both \"%s\" and \"%s\", and either could be meant. Write it again, or leave the column out with select."
                  .formatted(found.name(), field.name()));
        }
        found = field;
      }
    }
    return found;
  }
}
