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
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

/**
 * The position of a training loop in its data, which the public {@code LoaderState} wraps. Its JSON
 * is a stored format.
 *
 * @param rows for a dataset, how many of the epoch's rows all workers have consumed
 * @param data a fingerprint of the rows
 * @param options the options that decide which rows are in which batch
 * @param revisions for each source of a dataset, what finds its rows again after an append
 */
public record ResumeState(
    int version,
    int epoch,
    long step,
    long rows,
    String data,
    Map<String, String> options,
    List<String> revisions)
    implements Serializable {
  /**
   * The version of a DataFrame's states, whose fingerprint is from {@link RowHashes}. That of
   * version 1 is from checksums of Spark's rows.
   */
  public static final int VERSION = 2;

  /** The version of a dataset's states, which resume by {@code rows}. */
  public static final int DATASET_VERSION = 4;

  /** An earlier version for datasets: windows have whole blocks, and sources never restart. */
  public static final int WHOLE_BLOCKS_VERSION = 3;

  /** Returns a state with no revisions, as a DataFrame's is. */
  public ResumeState(
      int version, int epoch, long step, long rows, String data, Map<String, String> options) {
    this(version, epoch, step, rows, data, options, List.of());
  }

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
    if (version.isInt() && version.intValue() > DATASET_VERSION) {
      throw new TensorException(
          "This loader state has version %s, and this release reads up to %d. Upgrade spark-tensor."
              .formatted(version, DATASET_VERSION));
    }
    JsonNode epoch = json.path("epoch");
    JsonNode step = json.path("step");
    JsonNode rows = json.path("rows");
    JsonNode listed = json.path("revisions");
    List<String> revisions = new ArrayList<>();
    for (JsonNode each : listed) {
      if (each.isTextual()) {
        revisions.add(each.asText());
      }
    }
    if (!version.isInt()
        || (version.intValue() >= WHOLE_BLOCKS_VERSION && !(rows.isInt() || rows.isLong()))
        || rows.longValue() < 0
        || version.intValue() < 1
        || !epoch.isInt()
        || epoch.intValue() < 0
        || !(step.isInt() || step.isLong())
        || step.longValue() < 0
        || !(listed.isMissingNode() || (listed.isArray() && listed.size() == revisions.size()))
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
        options,
        List.copyOf(revisions));
  }

  /** Returns the state some steps later in the epoch, when so many of its rows are consumed. */
  public ResumeState after(long steps, long consumed) {
    return new ResumeState(version, epoch, step + steps, consumed, data, options, revisions);
  }

  /** Refuses to resume a loader whose order-deciding options are not this state's. */
  public void checkOptions(Map<String, String> signature, boolean isDataset) {
    if (isDataset != (version >= WHOLE_BLOCKS_VERSION)) {
      throw new TensorException(
          "Cannot resume from this state: it was made on %s. Load the data as it was then, or start without it."
              .formatted(isDataset ? "a DataFrame" : "a dataset, and this is a DataFrame"));
    }
    List<String> differences =
        signature.keySet().stream()
            .filter(name -> !Objects.equals(options.get(name), signature.get(name)))
            .map(
                name ->
                    "%s was %s and is now %s"
                        .formatted(name, options.get(name), signature.get(name)))
            .toList();
    if (!differences.isEmpty()) {
      throw new TensorException(
          "Cannot resume from this state: "
              + String.join("; ", differences)
              + ". Use the options and the call that made it, or start without it.");
    }
  }

  /** Refuses to resume on other rows, or on fewer than this state has consumed. */
  public void checkData(String fingerprint, boolean hasItsSteps) {
    if (!hasItsSteps || !data.equals(fingerprint)) {
      throw new TensorException(
          "Cannot resume from step %d of this state: it was made on other data (%s), or on this data (%s) in another order. Load the same rows, with a key if their files or partitions may differ; or start without it."
              .formatted(step, data, fingerprint));
    }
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
    if (version >= WHOLE_BLOCKS_VERSION) {
      json.put("rows", rows);
    }
    json.put("data", data);
    options.forEach(json.putObject("options")::put);
    if (!revisions.isEmpty()) {
      revisions.forEach(json.putArray("revisions")::add);
    }
    return json.toString();
  }
}
