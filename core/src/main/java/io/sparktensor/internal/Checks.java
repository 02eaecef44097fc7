package io.sparktensor.internal;

import io.sparktensor.TensorException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import org.jspecify.annotations.Nullable;

/** Refuses bad arguments when they are given, not when a job first uses them. */
public final class Checks {
  private static final int QUOTED = 100;

  private Checks() {}

  public static int atLeast(String what, int value, int lowest) {
    return (int) atLeast(what, (long) value, lowest);
  }

  public static long atLeast(String what, long value, long lowest) {
    if (value < lowest) {
      throw new TensorException("%s is %d. Give %d or more.".formatted(what, value, lowest));
    }
    return value;
  }

  /** Returns the constant that has this name, in any case. */
  public static <E extends Enum<E>> E choice(String what, String name, Class<E> type) {
    for (E constant : type.getEnumConstants()) {
      if (constant.name().equalsIgnoreCase(name.strip())) {
        return constant;
      }
    }
    throw new TensorException(
        "%s is \"%s\". Use one of %s."
            .formatted(
                what, name, Arrays.toString(type.getEnumConstants()).toLowerCase(Locale.ROOT)));
  }

  /** Returns the one column name that equals {@code name} ignoring case, or else {@code name}. */
  public static String spelled(String name, Collection<String> columns) {
    if (columns.contains(name)) {
      return name;
    }
    List<String> alike = columns.stream().filter(name::equalsIgnoreCase).toList();
    return alike.size() == 1 ? alike.get(0) : name;
  }

  /** Returns as much of a user's text as a message should quote. */
  public static String quoted(Object value) {
    String text = value.toString();
    return text.length() <= QUOTED ? text : text.substring(0, QUOTED) + "…";
  }

  public static TensorException noColumn(Object name, Collection<?> columns) {
    return new TensorException(
        "There is no column \"%s\". Use one of %s.".formatted(name, columns));
  }

  /** Casts each value of a column to {@code type}, and refuses one of another class. */
  public static <T> List<@Nullable T> allOf(String column, List<?> values, Class<T> type) {
    List<@Nullable T> typed = new ArrayList<>(values.size());
    for (Object value : values) {
      if (value != null && !type.isInstance(value)) {
        throw new TensorException(
            "Column \"%s\" holds a %s where a %s is expected. Make the two agree."
                .formatted(column, value.getClass().getName(), type.getName()));
      }
      typed.add(type.cast(value));
    }
    return Collections.<@Nullable T>unmodifiableList(typed);
  }
}
