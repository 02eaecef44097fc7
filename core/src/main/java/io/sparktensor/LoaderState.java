package io.sparktensor;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.Serial;
import java.io.Serializable;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * How far a loader's consumer has come. Store it beside the model, as {@link #toString} or by Java
 * serialization; a loader that resumes from it yields exactly the batches that were left.
 */
@DefaultSerializer(JavaSerializer.class)
public final class LoaderState implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  private static final int VERSION = 1;

  private final int epoch;
  private final long step;

  /** A fingerprint of the data. */
  final String data;

  /** The options that decide which rows are in which batch. */
  final Map<String, String> options;

  LoaderState(int epoch, long step, String data, Map<String, String> options) {
    this.epoch = epoch;
    this.step = step;
    this.data = data;
    this.options = options;
  }

  /** Reads what {@link #toString} wrote. */
  public static LoaderState parse(String text) {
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
    if (json.path("version").isInt() && json.path("version").intValue() != VERSION) {
      throw new TensorException(
          "This loader state has version %s, and this release reads %d. Upgrade spark-tensor."
              .formatted(json.path("version"), VERSION));
    }
    JsonNode epoch = json.path("epoch");
    JsonNode step = json.path("step");
    if (!json.path("version").isInt()
        || !epoch.isInt()
        || epoch.intValue() < 0
        || !(step.isInt() || step.isLong())
        || step.longValue() < 0
        || !json.path("data").isTextual()
        || !json.path("options").isObject()) {
      throw new TensorException(
          "This loader state lacks a valid version, epoch, step, data or options. Give the text of LoaderState.toString(), unchanged.");
    }
    Map<String, String> options = new TreeMap<>();
    json.path("options")
        .fieldNames()
        .forEachRemaining(name -> options.put(name, json.path("options").path(name).asText()));
    return new LoaderState(epoch.intValue(), step.longValue(), json.path("data").asText(), options);
  }

  public int epoch() {
    return epoch;
  }

  /** Returns the number of batches of that epoch that were handed out. */
  public long step() {
    return step;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof LoaderState that
        && epoch == that.epoch
        && step == that.step
        && data.equals(that.data)
        && options.equals(that.options);
  }

  @Override
  public int hashCode() {
    return Objects.hash(epoch, step, data, options);
  }

  /** Returns one line of JSON. */
  @Override
  public String toString() {
    ObjectNode json =
        JsonNodeFactory.instance
            .objectNode()
            .put("version", VERSION)
            .put("epoch", epoch)
            .put("step", step)
            .put("data", data);
    options.forEach(json.putObject("options")::put);
    return json.toString();
  }
}
