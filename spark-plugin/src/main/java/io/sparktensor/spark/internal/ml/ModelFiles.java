package io.sparktensor.spark.internal.ml;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.ml.SavedModel;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.UUID;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.SparkSession;

/** Reads and writes saved models, and the files of saved stages, on any Hadoop file system. */
public final class ModelFiles {
  private ModelFiles() {}

  public static SavedModel load(SparkSession spark, String folder) throws IOException {
    FileSystem files = fileSystem(spark, folder);
    return SavedModel.load(folder, name -> files.open(new Path(folder, name)));
  }

  /**
   * Writes a temporary folder, and renames it. Where a rename copies file by file, as on S3, the
   * weights' checksum protects a reader that comes too early.
   */
  public static void save(SparkSession spark, SavedModel model, String folder) throws IOException {
    FileSystem files = fileSystem(spark, folder);
    Path target = files.makeQualified(new Path(folder));
    if (files instanceof LocalFileSystem local) {
      model.save(local.pathToFile(target).toPath());
      return;
    }
    Path temporary = new Path(target.getParent(), "." + UUID.randomUUID());
    try {
      for (Map.Entry<String, InputStream> file : model.files().entrySet()) {
        try (OutputStream out = files.create(new Path(temporary, file.getKey()))) {
          file.getValue().transferTo(out);
        }
      }
      if (files.exists(target) || !files.rename(temporary, target)) {
        throw new TensorException(
            folder
                + " exists, or cannot be made. Save each version of a model to a folder of its own.");
      }
    } finally {
      files.delete(temporary, true);
    }
  }

  /** Reads a text file in a folder. */
  public static String readText(SparkSession spark, String folder, String file) {
    try (InputStream in = fileSystem(spark, folder).open(new Path(folder, file))) {
      return new String(in.readAllBytes(), StandardCharsets.UTF_8);
    } catch (IOException e) {
      throw Failures.rethrow(e);
    }
  }

  /** Writes a text file in a folder. */
  public static void writeText(SparkSession spark, String folder, String file, String text) {
    try (OutputStream out = fileSystem(spark, folder).create(new Path(folder, file))) {
      out.write(text.getBytes(StandardCharsets.UTF_8));
    } catch (IOException e) {
      throw Failures.rethrow(e);
    }
  }

  private static FileSystem fileSystem(SparkSession spark, String folder) throws IOException {
    return new Path(folder).getFileSystem(spark.sessionState().newHadoopConf());
  }
}
