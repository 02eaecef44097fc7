package io.sparktensor.ml;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.SortedSet;
import org.jspecify.annotations.Nullable;

/**
 * A network in one of the forms that a saved model holds. It keeps its own copy, in a temporary
 * file and not on the heap, so the file that it came from may change or go.
 */
@DefaultSerializer(JavaSerializer.class)
public final class Weights implements Serializable {
  /** The format of a network. */
  public enum Kind {
    /** An ONNX graph with its weights. */
    ONNX,
    /** A TorchScript archive. */
    TORCHSCRIPT,
    /** The parameters of a DJL block, which a class of the user's builds. */
    DJL
  }

  /** The only file that an ONNX graph may name for its weights. */
  static final String DATA = "model.onnx.data";

  private final Kind kind;
  private final String blockClass;
  final WeightsFile network;

  /** An ONNX graph's external data, if it has any. */
  final @Nullable WeightsFile data;

  Weights(Kind kind, WeightsFile network, @Nullable WeightsFile data, String blockClass) {
    this.kind = kind;
    this.network = network;
    this.data = data;
    this.blockClass = blockClass;
  }

  /**
   * Reads an ONNX file. Any external data must be the file {@code model.onnx.data} beside it, as
   * torch writes for a graph that it exports as {@code model.onnx}.
   */
  public static Weights onnx(Path file) throws IOException {
    WeightsFile graph = WeightsFile.copyOf(file);
    Set<String> locations;
    try {
      locations = OnnxLocations.of(graph.open(), graph.size());
    } catch (IOException e) {
      throw new TensorException(
          "%s is no ONNX file: %s. Export it again.".formatted(file, e.getMessage()), e);
    }
    if (locations.isEmpty()) {
      return new Weights(Kind.ONNX, graph, null, "");
    }
    if (!locations.equals(Set.of(DATA))) {
      throw new TensorException(
          "%s has weights in %s. Export it with all of them in %s, or give it to Python's save_model, which joins them."
              .formatted(file, locations, DATA));
    }
    return new Weights(Kind.ONNX, graph, WeightsFile.copyOf(dataBeside(file.toAbsolutePath())), "");
  }

  /** In Hugging Face's cache, the graph and its weights are links into one other folder. */
  private static Path dataBeside(Path graph) throws IOException {
    if (!Files.isRegularFile(graph.resolveSibling(DATA))) {
      throw new TensorException(
          "%s has weights in \"%s\", which is missing. Put that file beside it."
              .formatted(graph, DATA));
    }
    Path data = graph.resolveSibling(DATA).toRealPath();
    if (!data.startsWith(graph.resolveSibling(".").toRealPath())
        && !data.startsWith(graph.toRealPath().resolveSibling(".").normalize())) {
      throw new TensorException(
          "%s has weights in \"%s\", which is outside its folder. Save it with its weights beside it."
              .formatted(graph, data));
    }
    return data;
  }

  /** Reads a TorchScript archive. */
  public static Weights torchScript(Path file) throws IOException {
    return new Weights(Kind.TORCHSCRIPT, WeightsFile.copyOf(file), null, "");
  }

  /**
   * Copies a network from {@code bytes}. For the kind DJL, {@code blockClass} names the {@code
   * Supplier<Block>} that builds it; for the others it is empty.
   */
  public static Weights of(Kind kind, byte[] bytes, String blockClass) {
    try {
      return read(kind, new ByteArrayInputStream(bytes), blockClass);
    } catch (IOException e) {
      throw Failures.rethrow(e);
    }
  }

  /** Copies a network from a stream, as {@link #of} does from bytes. The stream is left open. */
  public static Weights read(Kind kind, InputStream in, String blockClass) throws IOException {
    return new Weights(kind, new WeightsFile(in), null, blockClass);
  }

  /** Returns the network's format. */
  public Kind kind() {
    return kind;
  }

  /** Returns a new stream of the network's bytes, without an ONNX graph's external data. */
  public InputStream open() {
    return network.open();
  }

  /** Returns the name of the class that builds a DJL block, or an empty string for another kind. */
  public String blockClass() {
    return blockClass;
  }

  /** Returns a new stream of each file, by its name in a saved model. */
  Map<String, InputStream> files() {
    Map<String, InputStream> files = new LinkedHashMap<>();
    files.put(fileOf(kind), network.open());
    if (data != null) {
      files.put(DATA, data.open());
    }
    return files;
  }

  long size() {
    return network.size() + (data == null ? 0 : data.size());
  }

  /** Refuses an ONNX graph that would have the runtime read any file but its own external data. */
  void requireOwnData() throws IOException {
    SortedSet<String> others = OnnxLocations.of(network.open(), network.size());
    if (data != null) {
      others.remove(DATA);
    }
    if (!others.isEmpty()) {
      throw new TensorException(
          "The model's graph has weights in \"%s\", which is no file of that model. Give the ONNX file to Weights.onnx or save_model, which save its weights with it."
              .formatted(others.first()));
    }
  }

  static String fileOf(Kind kind) {
    return switch (kind) {
      case ONNX -> "model.onnx";
      case TORCHSCRIPT -> "model.pt";
      case DJL -> "model.params";
    };
  }
}
