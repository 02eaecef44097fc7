package io.sparktensor.internal.table;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.arrow.ArrowTypes;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.DateTimeException;
import java.time.Instant;
import java.time.LocalDate;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableSet;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.arrow.vector.types.DateUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/** The partition columns that folders such as {@code day=1} give. Other folders add none. */
final class FolderPartitions {
  private static final String NULL = "__HIVE_DEFAULT_PARTITION__";
  private static final String INTEGER = "[-+]?\\d+";
  private static final String NUMBER = "[-+]?\\d{1,15}|[-+]?\\d*\\.\\d+(E-?\\d+)?";
  private static final String DATE = "\\d{4}-\\d\\d-\\d\\d";
  private static final String TIME = DATE + "[ T]\\d\\d:\\d\\d:\\d\\d(\\.\\d{1,6})?";

  /** The types that Spark tries for a partition column, in its order. */
  private static final List<ArrowType> GUESSES =
      List.of(
          ArrowTypes.plain(DType.INT32),
          ArrowTypes.plain(DType.INT64),
          ArrowTypes.plain(DType.FLOAT64),
          new ArrowType.Date(DateUnit.DAY));

  private final ZoneId zone;

  /** Each folder's values, as {@link Partitions} reads them. */
  private final Map<String, Map<String, @Nullable String>> values = new HashMap<>();

  private final Map<String, Field> fields = new LinkedHashMap<>();
  private final NavigableSet<Integer> offsets = new TreeSet<>();

  /** Times with no zone, in a column that the files give one, are taken to be in {@code zone}. */
  FolderPartitions(
      ListableFolder folder, List<ListableFolder.File> files, MergedSchema schema, ZoneId zone) {
    this.zone = zone;
    Map<List<String>, String> spellings = new HashMap<>();
    List<String> names = null;
    for (ListableFolder.File file : files) {
      String where = Subfolders.of(file);
      if (values.containsKey(where)) {
        continue;
      }
      Map<String, @Nullable String> own = written(folder, where, spellings);
      values.put(where, own);
      names = names == null ? List.copyOf(own.keySet()) : names;
      if (!names.equals(List.copyOf(own.keySet()))) {
        throw new TensorException(
            "%s has %s and %s, in folders that are no partitions of one table. Open one of those folders, or choose the files with a glob."
                .formatted(folder, files.get(0).name(), file.name()));
      }
    }
    for (String name : requireNonNull(names)) {
      addColumn(name, schema.declared(name));
    }
  }

  Map<String, Field> fields() {
    return fields;
  }

  Map<String, @Nullable String> of(ListableFolder.File file) {
    return requireNonNull(values.get(Subfolders.of(file)));
  }

  /** Returns the distinct offsets but 0, in seconds, that the zone gives the folders' times. */
  NavigableSet<Integer> offsets() {
    return offsets;
  }

  /**
   * Returns, by its text, what each value would be with no other folder beside it, if it then has
   * another hash. Dates and times are in nanoseconds.
   */
  Map<String, Number> ownValues(String name, @Nullable Field declared) {
    Field column = fields.get(name);
    Map<String, Number> found = new HashMap<>();
    if (column == null || column.equals(declared)) {
      return found;
    }
    boolean isText = column.getType() instanceof ArrowType.Utf8;
    if (isText || ArrowTypes.dtype(column) == DType.FLOAT64) {
      for (String text : texts(name)) {
        Field own = typed(name, declared, Set.of(text));
        if (!own.getType().equals(column.getType())
            && (isText || !(own.getType() instanceof ArrowType.Int))) {
          found.put(text, number(text, own));
        }
      }
    }
    return found;
  }

  private Number number(String text, Field field) {
    ArrowType type = field.getType();
    if (type instanceof ArrowType.FloatingPoint) {
      return ArrowTypes.dtype(field) == DType.FLOAT32
          ? (double) Float.parseFloat(text)
          : Double.parseDouble(text);
    }
    if (type instanceof ArrowType.Date) {
      return LocalDate.parse(text).toEpochDay() * TimeUnit.DAYS.toNanos(1);
    }
    if (type instanceof ArrowType.Timestamp) {
      ZoneOffset offset = ZoneOffset.ofTotalSeconds(hasZone(field) ? offset(text) : 0);
      Instant time = Partitions.time(text).toInstant(offset);
      return time.getEpochSecond() * TimeUnit.SECONDS.toNanos(1) + time.getNano();
    }
    if (type instanceof ArrowType.Bool) {
      return Boolean.parseBoolean(text) ? 1L : 0L;
    }
    return new BigDecimal(text);
  }

  private static Map<String, @Nullable String> written(
      ListableFolder folder, String where, Map<List<String>, String> spellings) {
    Map<String, @Nullable String> own = new LinkedHashMap<>();
    for (String part : where.split("/", -1)) {
      String[] pair = part.split("=", 2);
      if (pair.length == 2) {
        String name = Partitions.unquoted(pair[0]);
        String value = Partitions.unquoted(pair[1]);
        String other = spellings.putIfAbsent(List.of(name, value), pair[1]);
        if (other != null && !other.equals(pair[1])) {
          throw new TensorException(
              "%s has the folders %s=%s and %s=%s, which stand for one value. Rename one, or move its files to the other."
                  .formatted(folder, name, other, name, pair[1]));
        }
        own.put(name, pair[1].equals(NULL) ? null : value);
      }
    }
    return own;
  }

  private Set<String> texts(String name) {
    Set<String> texts = new HashSet<>();
    values.values().forEach(own -> Stream.ofNullable(own.get(name)).forEach(texts::add));
    return texts;
  }

  /**
   * Takes the first type that holds all values and keeps them distinct; 07 and 7 need text.
   *
   * @param declared the column in the files, if they hold it too. Its type is tried first
   */
  private Field typed(String name, @Nullable Field declared, Set<String> texts) {
    return Stream.concat(
            Stream.ofNullable(declared), GUESSES.stream().map(type -> Field.nullable(name, type)))
        .filter(each -> holds(each, texts))
        .findFirst()
        .orElse(Field.nullable(name, ArrowType.Utf8.INSTANCE));
  }

  private void addColumn(String name, @Nullable Field declared) {
    Set<String> texts = texts(name);
    Field field = typed(name, declared, texts);
    fields.put(name, field);
    if (hasZone(field)) {
      texts.stream().map(this::offset).filter(offset -> offset != 0).forEach(offsets::add);
      values.values().forEach(own -> own.computeIfPresent(name, (same, text) -> inUtc(text)));
    }
  }

  private boolean holds(Field field, Set<String> texts) {
    try {
      return texts.stream().allMatch(Pattern.compile(pattern(field)).asMatchPredicate())
          && texts.stream()
                  .map(text -> Partitions.parse(hasZone(field) ? inUtc(text) : text, field))
                  .map(ByteBuffer::wrap)
                  .distinct()
                  .count()
              == texts.size();
    } catch (TensorException | DateTimeException e) {
      return false;
    }
  }

  private static boolean hasZone(Field field) {
    return field.getType() instanceof ArrowType.Timestamp time && time.getTimezone() != null;
  }

  private String inUtc(String text) {
    return Partitions.time(text).minusSeconds(offset(text)) + "Z";
  }

  /** Where clocks were changed, the offset from before holds, as in Spark. */
  private int offset(String text) {
    return text.endsWith("Z")
        ? 0
        : zone.getRules().getOffset(Partitions.time(text)).getTotalSeconds();
  }

  private static String pattern(Field field) {
    DType dtype = ArrowTypes.dtype(field);
    if (dtype == DType.FLOAT16 || dtype == DType.BFLOAT16) {
      return "(?!)";
    }
    return switch (field.getType().getTypeID()) {
      case Utf8 -> "(?s).*";
      case Bool -> "(?i)true|false";
      case Int -> INTEGER;
      case FloatingPoint, Decimal -> NUMBER;
      case Date -> DATE;
      case Timestamp -> TIME + (hasZone(field) ? "Z?" : "");
      default -> "(?!)";
    };
  }
}
