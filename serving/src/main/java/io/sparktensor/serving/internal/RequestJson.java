package io.sparktensor.serving.internal;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.SavedModel;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * The JSON of a request, read as a stream. Only the protocol's small fields are kept, so the heap
 * that it takes does not grow with the body.
 */
@SuppressWarnings("deprecation") // Spark 3.5's Jackson is on the class path of some tests.
final class RequestJson {
  private static final int MAX_FIELD_LENGTH = 4096;
  private static final Set<String> FIELDS = Set.of("id", "name", "datatype", "shape");
  private static final Set<String> PARAMETERS =
      Set.of("binary_data_size", "binary_data", "binary_data_output", "classification");

  final ObjectNode fields = Reply.MAPPER.createObjectNode();
  final List<Entry> inputs = new ArrayList<>();
  final Map<Port, JsonNode> outputs = new LinkedHashMap<>();

  private final SavedModel model;
  private final byte[] body;
  private final JsonParser json;

  /**
   * An input or output. Its data may come before its type, and so is left in the body.
   *
   * @param fields with its parameters among them
   * @param dataStart -1 if it has no data
   */
  record Entry(ObjectNode fields, int dataStart, int dataEnd) {
    String name() {
      return fields.path("name").asText();
    }
  }

  RequestJson(SavedModel model, byte[] body, int length) throws IOException {
    this.model = model;
    this.body = body;
    // Jackson takes these for UTF-16 or UTF-32, in which it counts no bytes.
    for (int i = 0; i < Math.min(4, length); i++) {
      RequestException.unless(
          body[i] != 0 && body[i] != (byte) 0xFF,
          "The body is no JSON in UTF-8. Send that; or for raw bytes, set Inference-Header-Content-Length to 0.");
    }
    this.json = Reply.MAPPER.createParser(body, 0, length);
    try (json) {
      readRequest();
    } catch (IOException e) {
      throw RequestException.bad(
          "The body is no valid request: its JSON is broken or oversized near byte %s. Send the protocol's JSON, with \"NaN\" and \"Infinity\" as strings.",
          json.getCurrentLocation().getByteOffset());
    }
  }

  private void readRequest() throws IOException {
    RequestException.unless(
        json.nextToken() == JsonToken.START_OBJECT,
        "The body must be a JSON object with \"inputs\".");
    for (String name = json.nextFieldName(); name != null; name = json.nextFieldName()) {
      if (json.nextToken() == JsonToken.VALUE_NULL || !name.matches("inputs|outputs")) {
        readField(name, fields);
        continue;
      }
      RequestException.unless(
          json.isExpectedStartArrayToken(), "\"%s\" must be a list of objects.", name);
      while (json.nextToken() == JsonToken.START_OBJECT) {
        if (name.equals("inputs")) {
          addInput(readEntry());
        } else {
          addOutput(readEntry());
        }
      }
      RequestException.unless(
          json.currentToken() == JsonToken.END_ARRAY, "\"%s\" must be a list of objects.", name);
    }
    RequestException.unless(
        json.nextToken() == null,
        "The body goes on after its JSON. With binary tensors, set Inference-Header-Content-Length.");
  }

  private void addInput(Entry input) {
    inputs.add(input);
    if (inputs.size() > 2 * model.inputs().size()) {
      throw wrongInputs();
    }
  }

  RequestException wrongInputs() {
    return RequestException.bad(
        "The request has the inputs %s, and the model takes %s. Send each once, and no other.",
        inputs.stream().map(Entry::name).toList(),
        model.inputs().stream().map(Port::name).toList());
  }

  private void addOutput(Entry output) {
    RequestException.unless(
        !output.fields().has("classification"),
        "The classification extension is not served. Ask for the scores.");
    outputs.put(find(RaggedLengths.outputs(model), output.name()), output.fields());
  }

  static Port find(List<Port> ports, String name) {
    return ports.stream()
        .filter(port -> port.name().equals(name))
        .findFirst()
        .orElseThrow(
            () -> RequestException.bad("The model has no \"%s\". Use one of %s.", name, ports));
  }

  private Entry readEntry() throws IOException {
    ObjectNode own = Reply.MAPPER.createObjectNode();
    int start = -1;
    int end = -1;
    for (String name = json.nextFieldName(); name != null; name = json.nextFieldName()) {
      if (json.nextToken() == JsonToken.START_ARRAY && name.equals("data")) {
        start = position();
        end = skip();
      } else {
        readField(name, own);
      }
    }
    return new Entry(own, start, end);
  }

  private void readField(String name, ObjectNode into) throws IOException {
    if (!name.equals("parameters") || !json.isExpectedStartObjectToken()) {
      keepIfIn(FIELDS, name, into);
      return;
    }
    for (String key = json.nextFieldName(); key != null; key = json.nextFieldName()) {
      json.nextToken();
      keepIfIn(PARAMETERS, key, into);
    }
  }

  private void keepIfIn(Set<String> known, String name, ObjectNode into) throws IOException {
    if (!known.contains(name)) {
      json.skipChildren();
      return;
    }
    boolean scalar = json.currentToken().isScalarValue();
    int start = position();
    int length = scalar ? json.getTextLength() : skip() - start;
    RequestException.unless(
        length <= MAX_FIELD_LENGTH,
        "\"%s\" has %s characters, over the limit of %s. Shorten it.",
        name,
        length,
        MAX_FIELD_LENGTH);
    into.set(name, scalar ? json.readValueAsTree() : Reply.MAPPER.readTree(body, start, length));
  }

  private int position() {
    return (int) json.getTokenLocation().getByteOffset();
  }

  /** Passes over a list or an object, and returns where it ends. */
  private int skip() throws IOException {
    json.skipChildren();
    return position() + 1;
  }
}
