package io.sparktensor.internal.arrow;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** The JSON that comes with Arrow's canonical tensor types. It may be empty. */
public final class TensorMetadata {
  private static final ObjectMapper JSON = new ObjectMapper();

  private final JsonNode root;

  public TensorMetadata(String json) {
    try {
      root = JSON.readTree(json);
    } catch (JsonProcessingException e) {
      throw new TensorException(
          "The tensor metadata is no JSON. Give an object such as {\"shape\":[2,3]}.", e);
    }
  }

  /** Reads a bare list of lengths, or one. */
  public static int[] ints(String json) {
    JsonNode node = new TensorMetadata(json).root;
    return ints(node.isArray() ? node : JSON.createArrayNode().add(node), false);
  }

  public int @Nullable [] shape() {
    return root.hasNonNull("shape") ? ints(root.get("shape"), false) : null;
  }

  public int @Nullable [] permutation() {
    return root.hasNonNull("permutation") ? ints(root.get("permutation"), false) : null;
  }

  /** Returns {@link TensorSpec#ANY} for each axis that varies. */
  public int @Nullable [] uniformShape() {
    return root.hasNonNull("uniform_shape") ? ints(root.get("uniform_shape"), true) : null;
  }

  private static int[] ints(JsonNode array, boolean nulls) {
    if (!array.isArray()
        || !IntStream.range(0, array.size())
            .mapToObj(array::get)
            .allMatch(each -> (nulls && each.isNull()) || (each.isInt() && each.intValue() >= 0))) {
      throw new TensorException(
          "The tensor metadata holds " + array + ". Give a list of whole numbers of 0 or more.");
    }
    return IntStream.range(0, array.size()).map(i -> array.get(i).asInt(TensorSpec.ANY)).toArray();
  }
}
