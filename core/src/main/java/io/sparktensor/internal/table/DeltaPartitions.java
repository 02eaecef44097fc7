package io.sparktensor.internal.table;

import com.fasterxml.jackson.databind.JsonNode;
import java.time.DateTimeException;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.temporal.ChronoUnit;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import java.util.SortedSet;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Respells the partition values in a Delta table's log as {@link Partitions} reads them. */
final class DeltaPartitions {
  private static final Pattern TIME =
      Pattern.compile(
          "(?<day>[-+]?\\d{4,}-\\d\\d-\\d\\d)"
              + "(?:[ T](?<time>\\d\\d:[\\d:.]+)(?<zone>Z|[-+]\\d\\d(?::?\\d\\d)?)?)?");

  private final ZoneId zone;

  /** The type of each partition column, by its physical name. */
  private final Map<String, String> types = new LinkedHashMap<>();

  private final SortedSet<Integer> offsets = new TreeSet<>();

  /** Times with no zone are taken to be in {@code zone}. */
  DeltaPartitions(DeltaSchema schema, JsonNode columns, ZoneId zone) {
    this.zone = zone;
    for (JsonNode column : columns) {
      for (String name : schema.names()) {
        if (name.equalsIgnoreCase(column.asText())) {
          types.put(schema.stored(name), schema.field(name).path("type").asText());
        }
      }
    }
  }

  /** Returns a file's values by physical names. Their times are in UTC. */
  Map<String, @Nullable String> of(DeltaLog.Add add) {
    Map<String, @Nullable String> values = new TreeMap<>();
    types.forEach(
        (name, type) -> {
          String text = text(add.partition(), name);
          values.put(name, text.isEmpty() ? null : respelt(text, type));
        });
    return values;
  }

  /** Returns the distinct offsets but 0, in seconds, that the zone has given the files so far. */
  SortedSet<Integer> offsets() {
    return offsets;
  }

  private static String text(JsonNode texts, String name) {
    for (Iterator<String> keys = texts.fieldNames(); keys.hasNext() && !texts.has(name); ) {
      String key = keys.next();
      if (key.equalsIgnoreCase(name)) {
        return texts.path(key).asText("");
      }
    }
    return texts.path(name).asText("");
  }

  private String respelt(String text, String type) {
    return switch (type) {
      case "float", "double" ->
          text.replaceFirst("(?i)inf(inity)?$", "Infinity").replaceFirst("(?i)^nan$", "NaN");
      case "timestamp", "timestamp_ntz" -> time(text, type.equals("timestamp"));
      default -> text;
    };
  }

  /** Text that is no time stays as it is, to be refused only if its column is read. */
  private String time(String text, boolean isInstant) {
    Matcher parts = TIME.matcher(text);
    try {
      if (!parts.matches()) {
        return text;
      }
      LocalDateTime time =
          LocalDate.parse(parts.group("day"))
              .atTime(LocalTime.parse(Objects.toString(parts.group("time"), "00:00")))
              .truncatedTo(ChronoUnit.MICROS);
      // As in Spark, a timestamp_ntz ignores a zone in its text.
      if (!isInstant) {
        return time.toString();
      }
      String own = parts.group("zone");
      // Where clocks were changed, the offset from before holds, as in Spark.
      int offset =
          (own == null ? zone : ZoneOffset.of(own)).getRules().getOffset(time).getTotalSeconds();
      if (own == null && offset != 0) {
        offsets.add(offset);
      }
      return time.minusSeconds(offset) + "Z";
    } catch (DateTimeException e) {
      return text;
    }
  }
}
