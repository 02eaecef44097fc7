package io.sparktensor.serving.internal;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.TensorSpec;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.SavedModel;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/** Writes the answer to an inference request. */
final class InferResponse {
  /** About what a float takes as text. */
  private static final int JSON_VALUE_BYTES = 12;

  /** The length to assume for a ragged output if no input shows one, as with raw text. */
  private static final int USUAL_LENGTH = 512;

  /** What to assume that the name of a class takes. */
  private static final int NAME_BYTES = 32;

  private InferResponse() {}

  /**
   * Estimates the answer's bytes for each row. Outputs that were not asked for count too, since
   * they are computed.
   */
  static long bytesPerRow(SavedModel model, InferRequest request) {
    boolean varies =
        model.outputs().stream().anyMatch(port -> port.shape().contains(TensorSpec.ANY));
    int longest =
        Internals.columns(request.rows()).columns().stream()
            .filter(column -> varies && column.type().isRagged())
            .flatMapToInt(
                column -> IntStream.range(0, column.rows()).map(row -> column.view(row).shape()[0]))
            .max()
            .orElse(USUAL_LENGTH);
    long bytes = 0;
    for (Port port : model.outputs()) {
      if (port.spec().isEmpty()) {
        bytes += NAME_BYTES;
        continue;
      }
      boolean asText = !request.outputs().getOrDefault(port, true);
      bytes +=
          port.shape().stream()
                  .mapToLong(length -> length < 0 ? longest : length)
                  .reduce(1, Math::multiplyExact)
              * (asText ? JSON_VALUE_BYTES : DType.parse(port.dtype()).bytes());
    }
    return bytes;
  }

  static Reply write(String modelName, InferRequest request, Batch results) throws IOException {
    List<Map<String, Object>> outputs = new ArrayList<>();
    List<byte[]> binary = new ArrayList<>();
    request
        .outputs()
        .forEach(
            (port, asBinary) -> {
              Map<String, Object> output = Datatypes.describe(port);
              Supplier<byte[]> bytes;
              Supplier<Object> data;
              if (port.spec().isEmpty()) {
                List<?> names = Internals.columns(results).column(port.name()).values();
                output.put("shape", List.of(names.size()));
                bytes = () -> withLengths(names);
                data = () -> names;
              } else {
                Tensor values = results.tensor(port.name());
                output.put("shape", values.shape());
                bytes = values::toBytes;
                data = () -> array(values);
              }
              if (asBinary) {
                byte[] own = bytes.get();
                binary.add(own);
                output.put("parameters", Map.of("binary_data_size", own.length));
              } else {
                output.put("data", data.get());
              }
              outputs.add(output);
            });
    Map<String, Object> answer =
        new LinkedHashMap<>(
            Map.of("model_name", modelName, "model_version", "1", "outputs", outputs));
    if (!request.id().isMissingNode()) {
      answer.put("id", request.id());
    }
    ByteArrayOutputStream body = new ByteArrayOutputStream();
    Reply.MAPPER.writeValue(body, answer);
    int jsonBytes = body.size();
    binary.forEach(body::writeBytes);
    return new Reply(
        200, binary.isEmpty() ? Reply.JSON : Reply.BINARY, body.toByteArray(), jsonBytes);
  }

  /** Puts each text after its length. The protocol has no null, so that is sent as no bytes. */
  private static byte[] withLengths(List<?> texts) {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    ByteBuffer length = ByteBuffer.allocate(Integer.BYTES).order(ByteOrder.LITTLE_ENDIAN);
    for (Object text : texts) {
      byte[] bytes = Objects.toString(text, "").getBytes(StandardCharsets.UTF_8);
      out.writeBytes(length.putInt(0, bytes.length).array());
      out.writeBytes(bytes);
    }
    return out.toByteArray();
  }

  private static Object array(Tensor values) {
    return switch (values.dtype()) {
      case BOOL -> values.toBooleanArray();
      case FLOAT16, BFLOAT16, FLOAT32 -> values.toFloatArray();
      case FLOAT64 -> values.toDoubleArray();
      default -> values.toLongArray();
    };
  }
}
