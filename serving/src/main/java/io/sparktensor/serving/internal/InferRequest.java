package io.sparktensor.serving.internal;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.Batch;
import io.sparktensor.TensorException;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.face.Faces;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.View;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.SavedModel;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** The body of an inference request, checked against a model's signature. */
final class InferRequest {
  private final SavedModel model;
  private final byte[] body;
  private final ObjectNode header = Reply.MAPPER.createObjectNode();
  private final List<Input> inputs = new ArrayList<>();
  private final ByteBuffer binary;
  private final Batch rows;
  private final Map<Port, Boolean> outputs = new LinkedHashMap<>();

  /** An input without its data, which is left in the body until its type is known. */
  private record Input(ObjectNode fields, int dataStart, int dataEnd) {}

  InferRequest(SavedModel model, byte[] body, @Nullable String headerLength) throws IOException {
    this.model = model;
    this.body = body;
    if (headerLength != null
        && (!headerLength.matches("\\d{1,10}") || Long.parseLong(headerLength) > body.length)) {
      throw new TensorException(
          "Inference-Header-Content-Length is \"%s\", and the body has %d bytes. Give the length of its JSON."
              .formatted(headerLength, body.length));
    }
    int length = headerLength == null ? body.length : Integer.parseInt(headerLength);
    this.binary = View.wrap(body).position(length);
    try (JsonParser json = Reply.MAPPER.createParser(body, 0, length)) {
      readHeader(json);
      this.rows = readInputs();
    } catch (JsonProcessingException e) {
      throw new TensorException(
          "The body is no valid request: " + e.getOriginalMessage() + ". Send the protocol's JSON.",
          e);
    }
    readOutputs();
  }

  Batch rows() {
    return rows;
  }

  JsonNode id() {
    return header.path("id");
  }

  /** Returns the outputs that are wanted, each with whether as binary. */
  Map<Port, Boolean> outputs() {
    return outputs;
  }

  private void readHeader(JsonParser json) throws IOException {
    expect(
        json.nextToken() == JsonToken.START_OBJECT,
        "The body must be a JSON object with \"inputs\".");
    for (String name = json.nextFieldName(); name != null; name = json.nextFieldName()) {
      json.nextToken();
      if (!name.equals("inputs")) {
        header.set(name, json.readValueAsTree());
        continue;
      }
      expect(json.isExpectedStartArrayToken(), "\"inputs\" must be a list of objects.");
      while (json.nextToken() == JsonToken.START_OBJECT) {
        inputs.add(readInput(json));
      }
      expect(json.currentToken() == JsonToken.END_ARRAY, "\"inputs\" must be a list of objects.");
    }
    expect(
        json.nextToken() == null,
        "The body goes on after its JSON. With binary tensors, set Inference-Header-Content-Length.");
  }

  @SuppressWarnings("deprecation") // Spark 3.5's Jackson is on the class path of some tests.
  private static Input readInput(JsonParser json) throws IOException {
    ObjectNode fields = Reply.MAPPER.createObjectNode();
    int start = -1;
    int end = -1;
    for (String name = json.nextFieldName(); name != null; name = json.nextFieldName()) {
      if (json.nextToken() == JsonToken.START_ARRAY && name.equals("data")) {
        start = (int) json.getTokenLocation().getByteOffset();
        end = (int) json.skipChildren().getTokenLocation().getByteOffset() + 1;
      } else {
        fields.set(name, json.readValueAsTree());
      }
    }
    return new Input(fields, start, end);
  }

  private Batch readInputs() throws IOException {
    List<String> names =
        inputs.stream().map(input -> input.fields().path("name").asText()).toList();
    if (names.size() != model.inputs().size()
        || !model.inputs().stream().allMatch(port -> names.contains(port.name()))) {
      throw new TensorException(
          "The request has the inputs %s, and the model takes %s. Send each once, and no other."
              .formatted(names, model.inputs().stream().map(Port::name).toList()));
    }
    Batch batch = Batch.empty();
    for (Input input : inputs) {
      Port port = find(model.inputs(), input.fields().path("name").asText());
      try {
        Column column = read(port, input);
        expect(
            batch.columnNames().isEmpty() || column.rows() == batch.rows(),
            "It has %d rows, and the inputs before it %d. Give each as many."
                .formatted(column.rows(), batch.rows()));
        batch = Faces.batch(Faces.table(batch).with(column));
      } catch (TensorException e) {
        throw new TensorException("Input \"" + port.name() + "\": " + e.getMessage(), e);
      }
    }
    expect(
        !binary.hasRemaining(),
        binary.remaining() + " bytes follow the last input. Correct its binary_data_size.");
    return batch;
  }

  private Column read(Port port, Input input) throws IOException {
    String datatype = input.fields().path("datatype").asText();
    expect(
        datatype.equals(Datatypes.of(port)),
        "Its datatype is \"%s\". Send %s.".formatted(datatype, Datatypes.of(port)));
    JsonNode given = input.fields().path("shape");
    int[] lengths =
        IntStream.range(0, given.size())
            .map(i -> given.path(i).isInt() ? given.path(i).intValue() : -1)
            .toArray();
    // Clients often send one value for each row as [rows, 1].
    int[] shape =
        port.shape().isEmpty() && lengths.length == 2 && lengths[1] == 1
            ? new int[] {lengths[0]}
            : lengths;
    int[] wanted = Datatypes.shape(port, -1).stream().mapToInt(Integer::intValue).toArray();
    expect(
        Shapes.matches(wanted, shape, shape.length)
            && Arrays.stream(shape).allMatch(length -> length >= 0)
            && shape[0] <= body.length,
        "Its shape is %s. Send %s, where -1 is any length and the first axis is the rows."
            .formatted(given, Arrays.toString(wanted)));
    JsonNode size = input.fields().path("parameters").path("binary_data_size");
    expect(
        size.isMissingNode() == (input.dataStart() >= 0),
        "Give it either a list in \"data\", or a binary_data_size.");
    if (size.isMissingNode()) {
      try (JsonParser data =
          Reply.MAPPER.createParser(body, input.dataStart(), input.dataEnd() - input.dataStart())) {
        return InputData.fromJson(port, shape, data, input.dataEnd() - input.dataStart());
      }
    }
    expect(
        size.isInt() && size.intValue() >= 0 && size.intValue() <= binary.remaining(),
        "Its binary_data_size is %s, and %d bytes are left. Correct it."
            .formatted(size, binary.remaining()));
    ByteBuffer bytes =
        binary.slice(binary.position(), size.intValue()).order(ByteOrder.LITTLE_ENDIAN);
    binary.position(binary.position() + size.intValue());
    return InputData.fromBinary(port, shape, bytes);
  }

  private void readOutputs() {
    boolean asBinary = header.path("parameters").path("binary_data_output").asBoolean();
    for (JsonNode output : header.path("outputs")) {
      expect(
          !output.path("parameters").has("classification"),
          "The classification extension is not served. Ask for the scores.");
      outputs.put(
          find(model.outputs(), output.path("name").asText()),
          output.path("parameters").path("binary_data").asBoolean(asBinary));
    }
    if (outputs.isEmpty()) {
      model.outputs().forEach(port -> outputs.put(port, asBinary));
    }
  }

  private static Port find(List<Port> ports, String name) {
    return ports.stream()
        .filter(port -> port.name().equals(name))
        .findFirst()
        .orElseThrow(
            () ->
                new TensorException(
                    "The model has no \"%s\". Use one of %s.".formatted(name, ports)));
  }

  static void expect(boolean holds, String otherwise) {
    if (!holds) {
      throw new TensorException(otherwise);
    }
  }
}
