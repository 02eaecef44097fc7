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

/**
 * Stores long steps in a file beside a stage's metadata. As a param, they would pass through a task
 * of limited size and a JSON parser that takes 20 million characters.
 */
public final class StepFiles {
  public static final int MAX_PARAM_LENGTH = 1_000_000;

  private static final String FILE = "data/steps.json";
  private static final String PARAM = "steps";

  private StepFiles() {}

  /** Writes the steps' file, and the metadata of a stage whose param {@code steps} is not set. */
  public static final class Writer extends DefaultParamsWriter {
    private final String steps;

    public Writer(Params bare, String steps) {
      super(bare);
      this.steps = steps;
    }

    @Override
    public void saveImpl(String path) {
      try (OutputStream out =
          ModelFiles.fileSystem(sparkSession(), path).create(new Path(path, FILE))) {
        out.write(steps.getBytes(StandardCharsets.UTF_8));
      } catch (IOException e) {
        throw Failures.rethrow(e);
      }
      super.saveImpl(path);
    }
  }

  /** Reads a stage whose steps are in its param or in the file. */
  public static final class Reader<T extends Params> extends DefaultParamsReader<T> {
    @Override
    public T load(String path) {
      T stage = super.load(path);
      if (stage.isSet(stage.getParam(PARAM))) {
        return stage;
      }
      try (InputStream in =
          ModelFiles.fileSystem(sparkSession(), path).open(new Path(path, FILE))) {
        stage.set(stage.getParam(PARAM), new String(in.readAllBytes(), StandardCharsets.UTF_8));
        return stage;
      } catch (IOException e) {
        throw Failures.rethrow(e);
      }
    }
  }
}
