package io.sparktensor.internal.table;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.block.Scalars;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.sql.Date;
import java.sql.Timestamp;
import java.time.DateTimeException;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.arrow.vector.types.DateUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/** The values of partition columns, which are text in a folder's name or in Delta's log. */
final class Partitions {
  private static final String NULL = "__HIVE_DEFAULT_PARTITION__";
  private static final Pattern ESCAPES = Pattern.compile("(?:%\\p{XDigit}{2})++");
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

  private Partitions() {}

  /**
   * Returns each file's values, by column.
   *
   * @param strict whether a folder that is no {@code name=value} is refused, and not passed over
   */
  static List<Map<String, @Nullable String>> of(
      ListableFolder folder, List<ListableFolder.File> files, boolean strict) {
    List<Map<String, @Nullable String>> rows = new ArrayList<>();
    Map<List<String>, String> spellings = new HashMap<>();
    String last = null;
    for (ListableFolder.File file : files) {
      // The files of one folder are nearly always neighbours, and share their values.
      String prefix = file.name().substring(0, file.name().lastIndexOf('/') + 1);
      if (prefix.equals(last)) {
        rows.add(rows.get(rows.size() - 1));
        continue;
      }
      last = prefix;
      Map<String, @Nullable String> values = new LinkedHashMap<>();
      String[] folders = file.name().split("/", -1);
      for (int i = 0; i < folders.length - 1; i++) {
        String[] pair = folders[i].split("=", 2);
        if (pair.length == 2) {
          String name = unquoted(pair[0]);
          String value = unquoted(pair[1]);
          String other = spellings.putIfAbsent(List.of(name, value), pair[1]);
          if (other != null && !other.equals(pair[1])) {
            throw new TensorException(
                "%s has the folders %s=%s and %s=%s, which stand for one value. Rename one, or move its files to the other."
                    .formatted(folder, name, other, name, pair[1]));
          }
          values.put(name, pair[1].equals(NULL) ? null : value);
        } else if (strict) {
          throw noPartitions(folder, file);
        }
      }
      rows.add(values);
      if (!List.copyOf(values.keySet()).equals(List.copyOf(rows.get(0).keySet()))) {
        throw noPartitions(folder, file);
      }
    }
    return rows;
  }

  private static TensorException noPartitions(ListableFolder folder, ListableFolder.File file) {
    return new TensorException(
        "%s has files such as %s, in folders that are no partitions of one table. Open one of those folders, or choose the files with a glob."
            .formatted(folder, file.name()));
  }

  /**
   * Returns the first type that holds all values and keeps them distinct; 07 and 7 need text.
   *
   * @param declared the column in the files, if they hold it too. Its type is tried first
   */
  static Field inferred(String name, Set<String> texts, @Nullable Field declared) {
    return Stream.concat(
            Stream.ofNullable(declared), GUESSES.stream().map(type -> Field.nullable(name, type)))
        .filter(field -> holds(field, texts))
        .findFirst()
        .orElse(Field.nullable(name, ArrowType.Utf8.INSTANCE));
  }

  private static boolean holds(Field field, Set<String> texts) {
    try {
      return texts.stream().allMatch(Pattern.compile(pattern(field)).asMatchPredicate())
          && texts.stream().map(text -> ByteBuffer.wrap(parse(text, field))).distinct().count()
              == texts.size();
    } catch (TensorException e) {
      return false;
    }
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
      case Timestamp ->
          TIME + (((ArrowType.Timestamp) field.getType()).getTimezone() == null ? "" : "Z");
      default -> "(?!)";
    };
  }

  static void add(@Nullable String text, Field field, int rows, ColumnBuilder to) {
    byte[] value = text == null ? null : parse(text, field);
    for (int row = 0; row < rows; row++) {
      to.addBytes(value);
    }
  }

  private static byte[] parse(String text, Field field) {
    try {
      return Scalars.encode(
          field,
          switch (field.getType().getTypeID()) {
            case Bool -> Boolean.parseBoolean(text);
            case Int, Decimal -> new BigDecimal(text);
            case FloatingPoint ->
                ArrowTypes.dtype(field) == DType.FLOAT32
                    ? (double) Float.parseFloat(text)
                    : Double.parseDouble(text);
            case Date -> LocalDate.parse(text);
            case Timestamp ->
                text.contains(":")
                    ? LocalDateTime.parse(text.replace(' ', 'T').replace("Z", ""))
                    : LocalDate.parse(text);
            default -> text;
          });
    } catch (NumberFormatException | DateTimeException e) {
      throw new TensorException(
          "Its partition value \"%s\" is no %s. Leave it out with select."
              .formatted(text, field.getType()),
          e);
    }
  }

  /** Decodes percent escapes. A plus, or a percent sign that starts none, stays. */
  static String unquoted(String text) {
    return ESCAPES
        .matcher(text)
        .replaceAll(
            run ->
                Matcher.quoteReplacement(
                    new String(
                        HexFormat.of().withPrefix("%").parseHex(run.group()),
                        StandardCharsets.UTF_8)));
  }
}
