package io.sparktensor.serving.internal;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import io.sparktensor.Batch;
import io.sparktensor.Internals;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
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
import java.util.Set;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The body of an inference request, checked against a model's signature.
 *
 * @param outputs those that are wanted, each with whether as binary
 */
record InferRequest(Batch rows, JsonNode id, Map<Port, Boolean> outputs) {
  static InferRequest parse(SavedModel model, byte[] body, @Nullable String headerLength)
      throws IOException {
    if (headerLength == null) {
      return withJson(model, body, body.length);
    }
    RequestException.unless(
        headerLength.matches("\\d{1,10}") && Long.parseLong(headerLength) <= body.length,
        "Inference-Header-Content-Length is \"%s\", and the body has %s bytes. Give the length of its JSON.",
        headerLength,
        body.length);
    int length = Integer.parseInt(headerLength);
    return length == 0 ? raw(model, body) : withJson(model, body, length);
  }

  private static InferRequest raw(SavedModel model, byte[] body) {
    RequestException.unless(
        model.inputs().size() == 1,
        "A body with no JSON is one input, and the model takes %s. Describe them in JSON.",
        model.inputs());
    Column only = InputData.fromRaw(model.inputs().get(0), body);
    return new InferRequest(batch(List.of(only)), MissingNode.getInstance(), all(model, true));
  }

  private static InferRequest withJson(SavedModel model, byte[] body, int length)
      throws IOException {
    RequestJson json = new RequestJson(model, body, length);
    List<String> names = json.inputs.stream().map(RequestJson.Entry::name).toList();
    List<Port> known = RaggedLengths.inputs(model);
    if (!model.inputs().stream().allMatch(port -> names.contains(port.name()))
        || Set.copyOf(names).size() < names.size()
        || !known.stream().map(Port::name).toList().containsAll(names)) {
      throw json.wrongInputs();
    }
    ByteBuffer binary = TensorView.wrap(body).position(length);
    List<Column> columns = new ArrayList<>();
    for (RequestJson.Entry input : json.inputs) {
      Port port = RequestJson.find(known, input.name());
      try {
        Column column = read(port, input, body, binary);
        columns.add(column);
        RequestException.unless(
            column.rows() == columns.get(0).rows(),
            "It has %s rows, and the inputs before it %s. Give each as many.",
            column.rows(),
            columns.get(0).rows());
      } catch (RequestException e) {
        throw new RequestException(e.status, "Input \"" + port.name() + "\": " + e.getMessage());
      }
    }
    RequestException.unless(
        !binary.hasRemaining(),
        "%s bytes follow the last input. Correct its binary_data_size.",
        binary.remaining());
    boolean asBinary = json.fields.path("binary_data_output").asBoolean();
    Map<Port, Boolean> outputs = new LinkedHashMap<>();
    json.outputs.forEach(
        (port, fields) -> outputs.put(port, fields.path("binary_data").asBoolean(asBinary)));
    return new InferRequest(
        batch(RaggedLengths.cut(model, BatchColumns.onHeap(columns))),
        json.fields.path("id"),
        outputs.isEmpty() ? all(model, asBinary) : outputs);
  }

  private static Column read(Port port, RequestJson.Entry input, byte[] body, ByteBuffer binary)
      throws IOException {
    String datatype = input.fields().path("datatype").asText();
    RequestException.unless(
        datatype.equals(Datatypes.of(port)),
        "Its datatype is \"%s\". Send %s.",
        datatype,
        Datatypes.of(port));
    boolean mayVary = RaggedLengths.varies(port) && input.dataStart() >= 0;
    int[] shape = shape(port, input.fields().path("shape"), mayVary);
    JsonNode size = input.fields().path("binary_data_size");
    RequestException.unless(
        size.isMissingNode() == (input.dataStart() >= 0),
        "Give it either a list in \"data\", or a binary_data_size.");
    if (size.isMissingNode()) {
      int length = input.dataEnd() - input.dataStart();
      try (JsonParser data = Reply.MAPPER.createParser(body, input.dataStart(), length)) {
        Column uneven =
            mayVary ? JsonRows.read(port, shape, body, input.dataStart(), input.dataEnd()) : null;
        return uneven != null ? uneven : JsonData.read(port, shape, data, length);
      } catch (JsonProcessingException e) {
        throw RequestException.bad(
            "A value in its data is broken or oversized. Send it as binary.");
      }
    }
    RequestException.unless(
        size.isInt() && size.intValue() >= 0 && size.intValue() <= binary.remaining(),
        "Its binary_data_size is %s, and %s bytes are left. Correct it.",
        size,
        binary.remaining());
    ByteBuffer bytes =
        binary.slice(binary.position(), size.intValue()).order(ByteOrder.LITTLE_ENDIAN);
    binary.position(binary.position() + size.intValue());
    return InputData.fromBinary(port, shape, bytes);
  }

  private static int[] shape(Port port, JsonNode given, boolean mayVary) {
    int[] lengths =
        IntStream.range(0, given.size())
            .map(i -> given.path(i).isInt() ? given.path(i).intValue() : -2)
            .toArray();
    // Clients often send one value for each row as [rows, 1].
    int[] shape =
        port.shape().isEmpty() && lengths.length == 2 && lengths[1] == 1
            ? new int[] {lengths[0]}
            : lengths;
    int[] wanted = Datatypes.shape(port, -1).stream().mapToInt(Integer::intValue).toArray();
    RequestException.unless(
        Shapes.matches(wanted, shape)
            && IntStream.range(0, shape.length)
                .allMatch(i -> shape[i] >= (mayVary && i == 1 ? -1 : 0)),
        "Its shape is %s. Send %s, with the real length in place of each -1. The first axis is the rows.%s",
        given,
        Arrays.toString(wanted),
        mayVary ? " If they differ in length, keep the second -1, and send a list for each." : "");
    return shape;
  }

  private static Batch batch(List<Column> columns) {
    return Internals.batch(BatchColumns.onHeap(columns));
  }

  private static Map<Port, Boolean> all(SavedModel model, boolean asBinary) {
    Map<Port, Boolean> outputs = new LinkedHashMap<>();
    RaggedLengths.outputs(model).forEach(port -> outputs.put(port, asBinary));
    return outputs;
  }
}
