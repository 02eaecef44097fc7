package io.sparktensor.internal.table;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.block.ColumnBuilder;
import io.sparktensor.internal.block.Scalars;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.sql.Date;
import java.sql.Timestamp;
import java.time.DateTimeException;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.HexFormat;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.arrow.vector.types.pojo.Field;
import org.jspecify.annotations.Nullable;

/** The values of partition columns, which are text in a folder's name or in Delta's log. */
final class Partitions {
  private static final Pattern ESCAPES = Pattern.compile("(?:%\\p{XDigit}{2})++");

  private Partitions() {}

  static void add(@Nullable String text, Field field, int rows, ColumnBuilder to) {
    byte[] value = text == null ? null : parse(text, field);
    for (int row = 0; row < rows; row++) {
      to.addBytes(value);
    }
  }

  static byte[] parse(String text, Field field) {
    try {
      return Scalars.encode(
          field,
          switch (field.getType().getTypeID()) {
            case Bool -> bool(text);
            case Int, Decimal -> new BigDecimal(text);
            case FloatingPoint ->
                ArrowTypes.dtype(field) == DType.FLOAT32
                    ? (double) Float.parseFloat(text)
                    : Double.parseDouble(text);
            case Date -> LocalDate.parse(text);
            case Timestamp -> text.contains(":") ? time(text) : LocalDate.parse(text);
            default -> text;
          });
    } catch (NumberFormatException | DateTimeException e) {
      throw new TensorException(
          "Its partition value \"%s\" is no %s. Leave it out with select."
              .formatted(text, field.getType()),
          e);
    }
  }

  private static boolean bool(String text) {
    if (!text.matches("(?i)true|false|[01]")) {
      throw new NumberFormatException(text);
    }
    return text.matches("(?i)true|1");
  }

  static LocalDateTime time(String text) {
    return LocalDateTime.parse(text.replace(' ', 'T').replace("Z", ""));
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
