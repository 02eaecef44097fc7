package io.sparktensor.spark.internal.ml;

import io.sparktensor.internal.Failures;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.fs.Path;
import org.apache.spark.ml.param.Params;
import org.apache.spark.ml.util.DefaultParamsReader;
import org.apache.spark.ml.util.DefaultParamsWriter;
import org.apache.spark.sql.SparkSession;

/**
 * Stores long steps in a file beside a stage's metadata. As a param, they would pass through a task
 * of limited size and a JSON parser that takes 20 million characters.
 */
public final class StepFiles {
  public static final int MAX_PARAM_LENGTH = 1_000_000;

  private static final String FILE = "data/steps.json";
  private static final String PARAM = "steps";

  private StepFiles() {}

  public static void write(SparkSession spark, String stage, String steps) throws IOException {
    try (OutputStream out = ModelFiles.fileSystem(spark, stage).create(new Path(stage, FILE))) {
      out.write(steps.getBytes(StandardCharsets.UTF_8));
    }
  }

  public static String read(SparkSession spark, String stage) throws IOException {
    try (InputStream in = ModelFiles.fileSystem(spark, stage).open(new Path(stage, FILE))) {
      return new String(in.readAllBytes(), StandardCharsets.UTF_8);
    }
  }

  /** Writes a stage whose param is not set, and its steps. */
  public static final class Writer extends DefaultParamsWriter {
    private final String steps;

    public Writer(Params bare, String steps) {
      super(bare);
      this.steps = steps;
    }

    @Override
    public void saveImpl(String path) {
      try {
        write(sparkSession(), path, steps);
      } catch (IOException e) {
        throw Failures.rethrow(e);
      }
      super.saveImpl(path);
    }
  }

  /** Reads a stage in either form. */
  public static final class Reader<T extends Params> extends DefaultParamsReader<T> {
    @Override
    public T load(String path) {
      T stage = super.load(path);
      try {
        if (!stage.isSet(stage.getParam(PARAM))) {
          stage.set(stage.getParam(PARAM), read(sparkSession(), path));
        }
        return stage;
      } catch (IOException e) {
        throw Failures.rethrow(e);
      }
    }
  }
}
