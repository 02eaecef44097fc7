package io.sparktensor.it.job;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sparktensor.spark.TorchLoader;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.util.TaskFailureListener;

/** No GPU is there, so the device that a task picks shows in its refusal. */
public final class Gpus {
  private Gpus() {}

  /** Returns the ordinal that a loader took, for each address that Spark gave a task. */
  public static Map<String, String> chosen(SparkSession spark, String folder) throws IOException {
    File notes = Files.createDirectories(Path.of(folder)).toFile();
    MapPartitionsFunction<Long, Long> noting =
        rows -> {
          String address = TaskContext.get().resourcesJMap().get("gpu").addresses()[0];
          TaskContext.get()
              .addTaskFailureListener(
                  (TaskFailureListener)
                      (task, failure) -> {
                        Matcher absent =
                            Pattern.compile("GPU (\\d+) is absent").matcher(failure.toString());
                        if (absent.find()) {
                          new File(notes, address + "=" + absent.group(1)).mkdir();
                        }
                      });
          return rows;
        };
    TorchLoader loader =
        TorchLoader.of(spark.range(0, 4, 1, 4).mapPartitions(noting, Encoders.LONG()));
    for (int tries = 0; tries < 30 && notes.list().length < 4; tries++) {
      assertThatThrownBy(() -> loader.mapPartitions(batches -> 0))
          .hasMessageContaining("is absent");
    }
    return new TreeMap<>(
        Stream.of(notes.list())
            .collect(Collectors.toMap(note -> note.substring(0, 1), note -> note.substring(2))));
  }
}
