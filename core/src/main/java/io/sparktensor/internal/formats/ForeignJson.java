package io.sparktensor.internal.formats;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.util.HexFormat;
import java.util.List;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Parses other tools' JSON, and writes JSON exactly as Python's {@code json.dumps} does. */
public final class ForeignJson {
  private static final ObjectMapper MAPPER =
      new ObjectMapper().enable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS);
  private static final String ESCAPED = "\"\\\n\r\t\b\f";
  private static final String ESCAPES = "\"\\nrtbf";

  private ForeignJson() {}

  /** Returns a missing node for empty text. */
  public static JsonNode parse(String text) {
    try {
      return MAPPER.readTree(text);
    } catch (IOException e) {
      throw CorruptFile.of("it has text that is no JSON, or is cut off");
    }
  }

  /** Takes maps, lists, strings and numbers. */
  public static JsonNode of(@Nullable Object value) {
    return value == null ? MAPPER.nullNode() : MAPPER.valueToTree(value);
  }

  /** Takes lists, strings, integers and null. Identities are hashes of this, in both languages. */
  public static String dumps(@Nullable Object value) {
    if (value instanceof List<?> items) {
      return items.stream().map(ForeignJson::dumps).collect(Collectors.joining(", ", "[", "]"));
    }
    return value instanceof String text
        ? text.chars().mapToObj(ForeignJson::escaped).collect(Collectors.joining("", "\"", "\""))
        : String.valueOf(value);
  }

  private static String escaped(int unit) {
    if (ESCAPED.indexOf(unit) >= 0) {
      return "\\" + ESCAPES.charAt(ESCAPED.indexOf(unit));
    }
    return unit >= ' ' && unit <= '~'
        ? Character.toString(unit)
        : "\\u" + HexFormat.of().toHexDigits((char) unit);
  }
}
