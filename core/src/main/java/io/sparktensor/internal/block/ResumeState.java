package io.sparktensor.internal.block;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.TensorException;
import java.io.IOException;
import java.io.Serializable;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.TreeMap;

/**
 * How far a loader's consumer has come: the inside of a {@code LoaderState}. Its JSON is a stored
 * format.
 *
 * @param rows for opened data, how many of the epoch's rows all workers have consumed
 * @param data a fingerprint of the rows
 * @param options those that decide which rows are in which batch
 */
public record ResumeState(
    int version, int epoch, long step, long rows, String data, Map<String, String> options)
    implements Serializable {
  /**
   * The versions differ in {@code data}: 1 has checksums of Spark's rows, and 2 {@link RowHashes}.
   */
  public static final int VERSION = 2;

  /** That of opened data, which resumes by {@code rows}. */
  public static final int OPENED = 4;

  /** An earlier one of opened data. A window has whole blocks, and sources never start anew. */
  public static final int WHOLE_BLOCKS = 3;

  public static ResumeState parse(String text) {
    JsonNode json;
    try {
      json =
          new ObjectMapper()
              .enable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS)
              .readTree(text.getBytes(StandardCharsets.UTF_8));
    } catch (IOException e) {
      throw new TensorException(
          "This loader state is no JSON, or is cut off. Give the whole text of one LoaderState.toString().",
          e);
    }
    JsonNode version = json.path("version");
    if (version.isInt() && version.intValue() > OPENED) {
      throw new TensorException(
          "This loader state has version %s, and this release reads up to %d. Upgrade spark-tensor."
              .formatted(version, OPENED));
    }
    JsonNode epoch = json.path("epoch");
    JsonNode step = json.path("step");
    JsonNode rows = json.path("rows");
    if (!version.isInt()
        || (version.intValue() >= WHOLE_BLOCKS && !(rows.isInt() || rows.isLong()))
        || rows.longValue() < 0
        || version.intValue() < 1
        || !epoch.isInt()
        || epoch.intValue() < 0
        || !(step.isInt() || step.isLong())
        || step.longValue() < 0
        || !json.path("data").isTextual()
        || !json.path("options").isObject()) {
      throw new TensorException(
          "This loader state lacks a valid version, epoch, step, rows, data or options. Give the text of LoaderState.toString(), unchanged.");
    }
    Map<String, String> options = new TreeMap<>();
    json.path("options")
        .fieldNames()
        .forEachRemaining(name -> options.put(name, json.path("options").path(name).asText()));
    return new ResumeState(
        version.intValue(),
        epoch.intValue(),
        step.longValue(),
        rows.longValue(),
        json.path("data").asText(),
        options);
  }

  /** Returns one line of JSON. */
  @Override
  public String toString() {
    ObjectNode json =
        JsonNodeFactory.instance
            .objectNode()
            .put("version", version)
            .put("epoch", epoch)
            .put("step", step);
    if (version >= WHOLE_BLOCKS) {
      json.put("rows", rows);
    }
    json.put("data", data);
    options.forEach(json.putObject("options")::put);
    return json.toString();
  }
}
