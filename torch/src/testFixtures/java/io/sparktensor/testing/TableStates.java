package io.sparktensor.testing;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.ObjectMapper;
import io.sparktensor.LoaderState;
import io.sparktensor.Snapshot;
import io.sparktensor.torch.TorchData;
import io.sparktensor.torch.snapshot.SnapshotLoader;
import java.io.File;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Holds the two languages to one order of a table's rows, and hands states both ways. */
public final class TableStates {
  private TableStates() {}

  /** Windows of one block, of a few and of all, so that the blocks' sizes must be equal too. */
  private static final long[] WINDOWS = {150, 400, 900, 2500, 6000, 1 << 30};

  public static void assertShared(Path scratch, List<Path> tables) throws Exception {
    List<SnapshotLoader> loaders = new ArrayList<>();
    List<List<List<Long>>> epochs = new ArrayList<>();
    List<Map<String, Object>> cases = new ArrayList<>();
    for (Path table : tables) {
      Snapshot data = Snapshot.open(table).select("id").withCache(scratch, 1 << 20);
      for (long window : WINDOWS) {
        SnapshotLoader loader = SnapshotLoader.of(data).batchSize(2).shuffle(5).windowBytes(window);
        try (TorchData rows = loader.open()) {
          List<List<Long>> steps = Epochs.ids(rows.epoch(0));
          rows.epoch(0).next().close();
          String state = rows.state().toString();
          cases.add(
              Map.of("path", table.toString(), "window", window, "steps", steps, "state", state));
          loaders.add(loader);
          epochs.add(steps);
        }
      }
    }
    ObjectMapper json = new ObjectMapper();
    File file = scratch.resolve("cases.json").toFile();
    json.writeValue(file, cases);
    Python.run("table_states.py", file);
    String[] states = json.readValue(file, String[].class);
    for (int i = 0; i < cases.size(); i++) {
      try (TorchData rows = loaders.get(i).resume(LoaderState.parse(states[i])).open()) {
        assertThat(Epochs.ids(rows.epoch(0)))
            .isEqualTo(epochs.get(i).subList(2, epochs.get(i).size()));
      }
    }
  }
}
