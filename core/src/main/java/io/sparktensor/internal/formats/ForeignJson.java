package io.sparktensor.internal.formats;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.util.HexFormat;
import java.util.List;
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
    StringBuilder json = new StringBuilder();
    dump(value, json);
    return json.toString();
  }

  private static void dump(@Nullable Object value, StringBuilder json) {
    if (value instanceof List<?> items) {
      json.append('[');
      String separator = "";
      for (Object item : items) {
        dump(item, json.append(separator));
        separator = ", ";
      }
      json.append(']');
    } else if (value instanceof String text) {
      quote(text, json);
    } else {
      json.append(value);
    }
  }

  private static void quote(String text, StringBuilder json) {
    json.append('"');
    for (int i = 0; i < text.length(); i++) {
      char unit = text.charAt(i);
      if (unit >= ' ' && unit <= '~' && unit != '"' && unit != '\\') {
        json.append(unit);
      } else if (ESCAPED.indexOf(unit) >= 0) {
        json.append('\\').append(ESCAPES.charAt(ESCAPED.indexOf(unit)));
      } else {
        json.append("\\u").append(HexFormat.of().toHexDigits(unit));
      }
    }
    json.append('"');
  }
}
