package io.sparktensor.internal.table;

import io.sparktensor.DType;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.column.NestedTensors;
import io.sparktensor.internal.formats.IpcTypes;
import io.sparktensor.internal.parquet.FieldSelector;
import java.io.Serial;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Function;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/** Finds the type that holds the values of all files, where they give a column different ones. */
final class MergedTypes {
  /** What one file makes of a column, or of a part of one. */
  record Typed(Field field, @Nullable NestedTensors nesting, String file) {
    /** Takes the key by which {@link NestedTensors} has the part. */
    Typed part(String key, Field part) {
      return new Typed(part, nesting == null ? null : nesting.parts().get(key), file);
    }
  }

  /** No type holds the values of two files. The path leads from the column to those values. */
  static final class Conflict extends Exception {
    @Serial private static final long serialVersionUID = 1;

    final transient Typed earlier;
    final transient Typed later;
    final String path;

    Conflict(Typed earlier, Typed later, String path) {
      this.earlier = earlier;
      this.later = later;
      this.path = path;
    }
  }

  private MergedTypes() {}

  /**
   * Gathers the files' fields under the first spelling of each name, in the order in which they
   * appear. Spellings stay apart if one file has two of them.
   */
  static <T> Map<String, List<T>> byName(List<List<T>> files, Function<T, String> nameOf) {
    Set<String> exact = new HashSet<>();
    files.forEach(
        fields -> exact.addAll(FieldSelector.twins(fields.stream().map(nameOf).toList())));
    Map<String, String> first = new HashMap<>();
    Map<String, List<T>> found = new LinkedHashMap<>();
    for (List<T> fields : files) {
      for (T field : fields) {
        String name = nameOf.apply(field);
        String lower = name.toLowerCase(Locale.ROOT);
        String spelling = exact.contains(lower) ? name : first.computeIfAbsent(lower, key -> name);
        found.computeIfAbsent(spelling, key -> new ArrayList<>()).add(field);
      }
    }
    return found;
  }

  static Field renamed(Field field, String name) {
    return new Field(name, field.getFieldType(), field.getChildren());
  }

  /** Merges the files' types into a field of this name. The null type gives way to any other. */
  static Typed merged(String name, List<Typed> files, String path) throws Conflict {
    List<Typed> typed =
        files.stream().filter(each -> !(each.field().getType() instanceof ArrowType.Null)).toList();
    Typed first = (typed.isEmpty() ? files : typed).get(0);
    Field field = renamed(first.field(), name);
    if (typed.stream().allMatch(each -> renamed(each.field(), name).equals(field))) {
      return new Typed(field, first.nesting(), first.file());
    }
    if (!field.getType().isComplex()) {
      return ofLeaves(name, typed, path);
    }
    for (Typed other : typed) {
      if (other.field().getType().getTypeID() != field.getType().getTypeID()) {
        throw new Conflict(first, other, path);
      }
    }
    Map<String, Typed> parts = new LinkedHashMap<>();
    boolean isStruct = field.getType() instanceof ArrowType.Struct;
    Field whole =
        isStruct
            ? ofStructs(name, typed, path, parts)
            : field.getType() instanceof ArrowType.Map
                ? ofMaps(name, typed, path, parts)
                : ofLists(name, typed, path, parts);
    Map<String, NestedTensors> tensors = new HashMap<>();
    parts.forEach((key, part) -> tensors.compute(key, (same, none) -> part.nesting()));
    return new Typed(
        whole, tensors.isEmpty() ? null : new NestedTensors(isStruct, tensors), first.file());
  }

  private static Field ofStructs(
      String name, List<Typed> files, String path, Map<String, Typed> parts) throws Conflict {
    List<List<Typed>> fields = new ArrayList<>();
    for (Typed file : files) {
      fields.add(
          file.field().getChildren().stream().map(own -> file.part(own.getName(), own)).toList());
    }
    for (Map.Entry<String, List<Typed>> field :
        byName(fields, each -> each.field().getName()).entrySet()) {
      String key = field.getKey();
      parts.put(key, merged(key, field.getValue(), path + "." + key));
    }
    return ArrowTypes.struct(name, parts.values().stream().map(Typed::field).toList());
  }

  private static Field ofMaps(String name, List<Typed> files, String path, Map<String, Typed> parts)
      throws Conflict {
    List<Typed> keys = new ArrayList<>();
    List<Typed> values = new ArrayList<>();
    for (Typed file : files) {
      List<Field> entry = file.field().getChildren().get(0).getChildren();
      keys.add(file.part(NestedTensors.KEYS, entry.get(0)));
      values.add(file.part(NestedTensors.VALUES, entry.get(1)));
    }
    Typed key = merged("key", keys, path + ".key");
    Typed value = merged("value", values, path + ".value");
    parts.put(NestedTensors.KEYS, key);
    parts.put(NestedTensors.VALUES, value);
    return ArrowTypes.map(name, key.field(), value.field());
  }

  private static Field ofLists(
      String name, List<Typed> files, String path, Map<String, Typed> parts) throws Conflict {
    List<Typed> items =
        files.stream()
            .map(file -> file.part(NestedTensors.ELEMENTS, file.field().getChildren().get(0)))
            .toList();
    Typed item = merged("item", items, path + "[]");
    parts.put(NestedTensors.ELEMENTS, item);
    return ArrowTypes.list(name, item.field());
  }

  private static Typed ofLeaves(String name, List<Typed> files, String path) throws Conflict {
    Typed first = files.get(0);
    Field field = first.field();
    for (Typed later : files) {
      Field wider = wider(field, later.field());
      if (wider == null) {
        Typed earlier =
            files.subList(0, files.indexOf(later)).stream()
                .filter(other -> wider(other.field(), later.field()) == null)
                .findFirst()
                .orElse(first);
        throw new Conflict(earlier, later, path);
      }
      field = wider;
    }
    return new Typed(renamed(field, name), first.nesting(), first.file());
  }

  /** Returns the type that holds the values of both, if there is one. */
  private static @Nullable Field wider(Field one, Field other) {
    if (renamed(other, one.getName()).equals(one)) {
      return one;
    }
    if (one.getType() instanceof ArrowType.Timestamp left
        && other.getType() instanceof ArrowType.Timestamp right) {
      if (!Objects.equals(left.getTimezone(), right.getTimezone())) {
        return null;
      }
      return left.getUnit().compareTo(right.getUnit()) > 0 ? one : other;
    }
    DType left = number(one);
    DType right = number(other);
    if (left != null && right != null) {
      DType dtype = widerNumber(left, right);
      return dtype == null ? null : IpcTypes.number("", dtype);
    }
    return widerDecimal(asDecimal(one), asDecimal(other));
  }

  /** Returns null for booleans, and for the floats that are stored as integers. */
  private static @Nullable DType number(Field field) {
    DType dtype = ArrowTypes.dtype(field);
    return dtype == null
            || dtype == DType.BOOL
            || dtype.isFloating() != (field.getType() instanceof ArrowType.FloatingPoint)
        ? null
        : dtype;
  }

  private static @Nullable DType widerNumber(DType one, DType other) {
    if (one.isFloating() != other.isFloating()) {
      return DType.FLOAT64;
    }
    if (one.fitsIn(other)) {
      return other;
    }
    for (DType dtype : List.of(one, DType.INT16, DType.INT32, DType.INT64)) {
      if (one.fitsIn(dtype) && other.fitsIn(dtype)) {
        return dtype;
      }
    }
    return null;
  }

  private static ArrowType.@Nullable Decimal asDecimal(Field field) {
    if (field.getType() instanceof ArrowType.Decimal decimal) {
      return decimal;
    }
    DType dtype = number(field);
    if (dtype == null || dtype.isFloating()) {
      return null;
    }
    int digits =
        switch (dtype.bytes()) {
          case 1 -> 3;
          case 2 -> 5;
          case 4 -> 10;
          default -> 20;
        };
    return new ArrowType.Decimal(digits, 0, 128);
  }

  private static @Nullable Field widerDecimal(
      ArrowType.@Nullable Decimal one, ArrowType.@Nullable Decimal other) {
    if (one == null || other == null) {
      return null;
    }
    int after = Math.max(one.getScale(), other.getScale());
    int before =
        Math.max(one.getPrecision() - one.getScale(), other.getPrecision() - other.getScale());
    return before + after > IpcTypes.MOST_DECIMAL_DIGITS
        ? null
        : Field.nullable("", new ArrowType.Decimal(before + after, after, 128));
  }
}
