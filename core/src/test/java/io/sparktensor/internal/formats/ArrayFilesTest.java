package io.sparktensor.internal.formats;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static io.sparktensor.testing.TestSupport.noise;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.Tensor;
import io.sparktensor.TensorSpec;
import io.sparktensor.testing.LocalSuite;
import io.sparktensor.testing.TestFiles;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Reads and writes npy, npz and safetensors files. */
class ArrayFilesTest extends LocalSuite {
  private static List<Tensor> read(Path file, String name) throws IOException {
    try (ChannelBytes bytes = new ChannelBytes(file)) {
      ArrayFile arrays =
          file.toString().endsWith(".npy")
              ? Npy.open(bytes, name)
              : file.toString().endsWith(".npz") ? new Npz(bytes) : new Safetensors(bytes);
      StoredArray array = arrays.array(name);
      List<Tensor> rows = new ArrayList<>();
      try (StoredArray.Reader reader = array.read(new FileRange.Rows(0, array.rows()))) {
        while (rows.size() < array.rows()) {
          rows.add(Internals.tensor(reader.next()).copy());
        }
      }
      return rows;
    }
  }

  @Test
  void whatNumPyAndSafetensorsWroteHasItsValues() throws IOException {
    JsonNode files =
        new ObjectMapper().readTree(TestFiles.FIXTURES.resolve("expected.json").toFile());
    int checked = 0;
    for (String file : (Iterable<String>) files::fieldNames) {
      JsonNode columns = files.get(file).path("columns");
      if (file.matches(".*(npy|npz|safetensors)")) {
        for (String name : (Iterable<String>) columns::fieldNames) {
          DType dtype = DType.parse(columns.get(name).get("dtype").asText());
          List<Tensor> expected = new ArrayList<>();
          columns
              .get(name)
              .get("rows")
              .forEach(row -> expected.add(TestFiles.listedTensor(dtype, row)));
          assertThat(read(TestFiles.FIXTURES.resolve(file), name)).as(file).isEqualTo(expected);
          checked++;
        }
      }
    }
    assertThat(checked).isGreaterThanOrEqualTo(18);
  }

  @Test
  void picklesAndFilesThatAreCutShortAreRefused() {
    assertRefused(() -> read(TestFiles.FIXTURES.resolve("npy_object.npy"), "x"), "never loaded");
    assertRefused(
        () -> read(TestFiles.FIXTURES.resolve("npy_truncated.npy"), "x"), "header promises");
  }

  @ParameterizedTest
  @ValueSource(strings = {"a.npy", "a.safetensors"})
  void whatIsWrittenIsReadAgain(String name) throws IOException {
    for (DType dtype : List.of(DType.UINT8, DType.INT16, DType.UINT32, DType.INT64)) {
      List<Tensor> rows = IntStream.range(0, 9).mapToObj(i -> noise(i, dtype, 3, 5)).toList();
      try (StagedColumn column =
              new StagedColumn("x", TensorSpec.fixed(dtype, 3, 5), cache.resolve(dtype.name()));
          OutputStream out = Files.newOutputStream(scratch.resolve(name))) {
        for (Tensor row : rows) {
          column.add(Internals.view(row));
        }
        if (name.endsWith(".npy")) {
          column.writeNpy(out);
        } else {
          StagedColumn.writeSafetensors(List.of(column), out);
        }
      }
      assertThat(read(scratch.resolve(name), "x")).isEqualTo(rows);
    }
  }
}
