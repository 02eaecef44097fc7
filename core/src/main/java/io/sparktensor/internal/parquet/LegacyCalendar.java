package io.sparktensor.internal.parquet;

import io.sparktensor.TensorException;
import java.time.Instant;
import java.time.LocalDate;
import java.util.Map;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName;

/**
 * Which of a file's dates and times Spark has written in the Julian calendar. Spark 2 did so, and
 * later releases do in their LEGACY rebase modes.
 */
record LegacyCalendar(boolean datesAndTimes, boolean int96) {
  // From these on, the calendars agree.
  private static final LocalDate FIRST_DAY = LocalDate.of(1582, 10, 15);
  private static final Instant FIRST_TIME = Instant.parse("1900-01-01T00:00:00Z");

  /** Takes a footer's notes, and compares versions as text, as Spark does. */
  static LegacyCalendar of(Map<String, String> metadata) {
    String version = metadata.get("org.apache.spark.version");
    return version == null
        ? new LegacyCalendar(false, false)
        : new LegacyCalendar(
            version.compareTo("3.0.0") < 0
                || metadata.containsKey("org.apache.spark.legacyDateTime"),
            version.compareTo("3.1.0") < 0 || metadata.containsKey("org.apache.spark.legacyINT96"));
  }

  boolean appliesTo(SchemaNode leaf) {
    if (leaf.physical() == PrimitiveTypeName.INT96) {
      return int96;
    }
    if (!datesAndTimes) {
      return false;
    }
    ArrowType type = ParquetTypes.type(leaf, null);
    return type instanceof ArrowType.Date
        || (type instanceof ArrowType.Timestamp time && time.getTimezone() != null);
  }

  static void requireModern(Object value) {
    boolean oldDay = value instanceof LocalDate day && day.isBefore(FIRST_DAY);
    if (oldDay || (value instanceof Instant time && time.isBefore(FIRST_TIME))) {
      throw new TensorException(
          "It has %s in Spark's legacy calendar, which would be read as other ones. Read it with Spark and make a snapshot, or leave it out with select."
              .formatted(oldDay ? "dates before 1582-10-15" : "times before 1900"));
    }
  }
}
