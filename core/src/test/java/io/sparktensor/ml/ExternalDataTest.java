package io.sparktensor.ml;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.longs;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Batch;
import io.sparktensor.testing.LocalSuite;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** The graphs have only the fields that lead to a location. Python's tests run real ones. */
class ExternalDataTest extends LocalSuite {
  private static final String DATA = "model.onnx.data";

  /** Returns a field of under 128 bytes, with a character for each byte. */
  private static String field(int number, String contents) {
    int tag = (number << 3) | 2;
    String start =
        tag < 128 ? Character.toString(tag) : Character.toString(tag | 128) + (char) (tag >> 7);
    return start + (char) contents.length() + contents;
  }

  /** The path has the numbers of the fields from the model to a tensor. */
  private static byte[] graph(String location, int... path) {
    String message = field(13, field(1, "location") + field(2, location));
    for (int at = path.length - 1; at >= 0; at--) {
      message = field(path[at], message);
    }
    return message.getBytes(ISO_8859_1);
  }

  private Path file(String location) throws IOException {
    Path folder = Files.createDirectories(scratch.resolve("own"));
    return Files.write(folder.resolve("net.onnx"), graph(location, 7, 5));
  }

  @Test
  void externalDataIsSavedCheckedAndSerialized() throws IOException, ClassNotFoundException {
    Path file = file(DATA);
    Files.writeString(file.resolveSibling(DATA), "weights");
    Weights weights = Weights.onnx(file);
    ModelInternals.requireOwnData(weights);
    assertThat(ModelInternals.size(weights)).isEqualTo(Files.size(file) + 7);
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
      out.writeObject(
          SavedModel.of(
              weights, Preprocessor.none(), Batch.of("x", longs(0)), List.of("x"), List.of()));
    }
    Path folder = scratch.resolve("model");
    try (ObjectInputStream in =
        new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray()))) {
      ((SavedModel) in.readObject()).withClasses(Map.of()).save(folder);
    }
    assertThat(folder.resolve("model.onnx")).hasSameBinaryContentAs(file);
    assertThat(folder.resolve("manifest.json")).content().startsWith("{\"version\":3,");
    assertThat(SavedModel.load(folder).files().get(DATA)).hasContent("weights");
    Files.writeString(folder.resolve(DATA), "others");
    assertRefused(() -> SavedModel.load(folder), "not those that its manifest");
    Files.delete(folder.resolve(DATA));
    assertRefused(() -> SavedModel.load(folder), "a file is missing", DATA);
  }

  @Test
  void aFileWithWeightsElsewhereIsRefused() throws IOException {
    assertRefused(() -> Weights.onnx(file("../w")), "[../w]", DATA);
    Path file = file(DATA);
    assertRefused(() -> Weights.onnx(file), "is missing");
    Files.createSymbolicLink(
        file.resolveSibling(DATA), Files.writeString(scratch.resolve("w"), ""));
    assertRefused(() -> Weights.onnx(file), "outside its folder");
    Files.write(file, new byte[] {58, 2, 0});
    assertRefused(() -> Weights.onnx(file), "no ONNX file", "cut short");
  }

  @Test
  void aLocationIsFoundWhereverOnnxHasATensor() {
    int[][] paths = {
      {7, 5},
      {7, 15, 1},
      {7, 15, 2},
      {20, 1, 5},
      {20, 2, 5},
      {25, 11, 5},
      {25, 7, 5, 5},
      {7, 1, 5, 10},
      {7, 1, 5, 6, 5},
      {7, 1, 5, 11, 5},
      {7, 1, 5, 22, 1},
      {7, 1, 5, 23, 2}
    };
    for (int[] path : paths) {
      Weights weights = Weights.of(Weights.Kind.ONNX, graph(DATA, path), "");
      assertRefused(() -> ModelInternals.requireOwnData(weights), DATA, "no file of that model");
    }
  }
}
