package io.sparktensor.internal.formats;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.tensor.TensorView;
import java.io.IOException;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** The safetensors format: a length, a JSON header, and the arrays' bytes. */
public final class Safetensors implements ArrayFile {
  public static final String METADATA = "__metadata__";

  private static final ObjectMapper JSON =
      new ObjectMapper().enable(JsonParser.Feature.STRICT_DUPLICATE_DETECTION);

  private final FileBytes file;
  private final long start;
  private final JsonNode header;

  public Safetensors(FileBytes file) throws IOException {
    if (file.size() < 10 || file.header(Long.BYTES, 1).get() != '{') {
      throw new TensorException(
          "It does not start as a safetensors file does. If it has another format, name that in the option format; pickles are never loaded.");
    }
    this.file = file;
    int length = FileLimits.header(file.header(0, Long.BYTES).getLong());
    this.start = (long) Long.BYTES + length;
    try {
      this.header = JSON.readTree(file.header(Long.BYTES, length).array());
    } catch (JsonProcessingException e) {
      throw CorruptFile.of("its header is no JSON, or names an array twice");
    }
  }

  @Override
  public List<String> names() {
    List<String> names = new ArrayList<>();
    header.fieldNames().forEachRemaining(names::add);
    names.remove(METADATA);
    return names;
  }

  @Override
  public StoredArray array(String name) {
    JsonNode entry = header.path(name);
    String code = entry.path("dtype").asText();
    DType dtype =
        Arrays.stream(DType.values())
            .filter(each -> code(each).equals(code))
            .findFirst()
            .orElseThrow(
                () ->
                    new TensorException(
                        "It has the type \"%s\", which a tensor cannot hold. Convert it, or leave it out with the option columns."
                            .formatted(code)));
    long[] range = lengths(entry.path("data_offsets"));
    CorruptFile.check(range.length == 2, "an array lacks its two offsets");
    long length = range[1] - range[0];
    file.require(start + range[0], length);
    return new StoredArray(
        StoredArray.Element.of(dtype, ByteOrder.LITTLE_ENDIAN),
        lengths(entry.path("shape")),
        false,
        length,
        () -> file.stream(start + range[0], length),
        StoredArray.Storage.PLAIN);
  }

  /** Returns the header of columns whose bytes follow it in the order of {@code stored}. */
  static byte[] header(List<StagedColumn> columns, List<StagedColumn> stored) throws IOException {
    ObjectNode header = JSON.createObjectNode();
    columns.forEach(column -> header.putObject(column.name));
    long offset = 0;
    for (StagedColumn column : stored) {
      ObjectNode entry = header.putObject(column.name).put("dtype", code(column.dtype));
      ArrayNode shape = entry.putArray("shape").add(column.rows());
      Arrays.stream(column.shape).forEach(shape::add);
      entry.putArray("data_offsets").add(offset).add(offset + column.bytes());
      offset += column.bytes();
    }
    byte[] json = JSON.writeValueAsBytes(header);
    byte[] padded = new byte[Long.BYTES + (json.length + 7) / 8 * 8];
    Arrays.fill(padded, (byte) ' ');
    return TensorView.wrap(padded).putLong(padded.length - Long.BYTES).put(json).array();
  }

  private static String code(DType dtype) {
    return dtype.name().replace("FLOAT", "F").replace("UINT", "U").replace("INT", "I");
  }

  private static long[] lengths(JsonNode array) {
    CorruptFile.check(
        array.isArray() && array.size() <= FileLimits.NESTING,
        "an array lacks its shape or offsets");
    long[] lengths = new long[array.size()];
    for (int i = 0; i < lengths.length; i++) {
      JsonNode length = array.get(i);
      CorruptFile.check(
          length.isIntegralNumber() && length.canConvertToLong() && length.longValue() >= 0,
          "a shape or offset is no whole number of 0 or more");
      lengths[i] = length.longValue();
    }
    return lengths;
  }
}
