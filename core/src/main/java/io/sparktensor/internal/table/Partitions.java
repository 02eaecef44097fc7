package io.sparktensor.internal.table;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.dataset.ColumnBuilder;
import io.sparktensor.internal.dataset.Scalars;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.sql.Date;
import java.sql.Timestamp;
import java.time.DateTimeException;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.arrow.vector.types.DateUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/** The values of partition columns, which are text in a folder's name or in Delta's log. */
final class Partitions {
  private static final String NULL = "__HIVE_DEFAULT_PARTITION__";
  private static final Pattern ESCAPES = Pattern.compile("(?:%\\p{XDigit}{2})++");
  private static final Pattern INTEGER = Pattern.compile("[-+]?\\d+");

  /** Those that Spark tries, in its order. */
  private static final List<Guess> GUESSES =
      List.of(
          new Guess(INTEGER, ArrowTypes.plain(DType.INT32)),
          new Guess(INTEGER, ArrowTypes.plain(DType.INT64)),
          new Guess(
              Pattern.compile("[-+]?\\d{1,15}|[-+]?\\d*\\.\\d+(E-?\\d+)?"),
              ArrowTypes.plain(DType.FLOAT64)),
          new Guess(Pattern.compile("\\d{4}-\\d\\d-\\d\\d"), new ArrowType.Date(DateUnit.DAY)));

  private record Guess(Pattern pattern, ArrowType type) {
    boolean holds(@Nullable String text) {
      if (text == null || !pattern.matcher(text).matches()) {
        return text == null;
      }
      try {
        parse(text, Field.nullable("", type));
        return true;
      } catch (TensorException e) {
        return false;
      }
    }
  }

  private Partitions() {}

  /** Returns the values in a file's folders, or null if one of those is no {@code name=value}. */
  static @Nullable Map<String, @Nullable String> of(String file) {
    Map<String, @Nullable String> values = new LinkedHashMap<>();
    String[] folders = file.split("/", -1);
    for (int i = 0; i < folders.length - 1; i++) {
      String[] pair = folders[i].split("=", 2);
      if (pair.length < 2) {
        return null;
      }
      values.put(unquoted(pair[0]), pair[1].equals(NULL) ? null : unquoted(pair[1]));
    }
    return values;
  }

  /** Takes the first type that holds all values. */
  static Field inferred(String name, List<@Nullable String> texts) {
    return Field.nullable(
        name,
        GUESSES.stream()
            .filter(guess -> texts.stream().distinct().allMatch(guess::holds))
            .map(Guess::type)
            .findFirst()
            .orElse(ArrowType.Utf8.INSTANCE));
  }

  static void add(@Nullable String text, Field field, int rows, ColumnBuilder to) {
    byte[] value = text == null ? null : parse(text, field);
    for (int row = 0; row < rows; row++) {
      if (value == null) {
        to.addNull();
      } else {
        to.addBytes(value, 0, value.length);
      }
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
