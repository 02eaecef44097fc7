package io.sparktensor.spark.internal.ml;

import io.sparktensor.TensorException;
import io.sparktensor.ml.SavedModel;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.Map;
import java.util.UUID;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.SparkSession;

/** Saved models on any Hadoop file system. */
public final class ModelFiles {
  private ModelFiles() {}

  public static SavedModel load(SparkSession spark, String folder) throws IOException {
    FileSystem files = fileSystem(spark, folder);
    return SavedModel.load(
        folder,
        name -> {
          try (InputStream in = files.open(new Path(folder, name))) {
            return in.readAllBytes();
          }
        });
  }

  /**
   * Where a rename copies, as on S3, it goes by name, and the weights' checksum guards a reader.
   */
  public static void save(SparkSession spark, SavedModel model, String folder) throws IOException {
    FileSystem files = fileSystem(spark, folder);
    Path target = files.makeQualified(new Path(folder));
    if (files instanceof LocalFileSystem local) {
      model.save(local.pathToFile(target).toPath());
      return;
    }
    Path draft = new Path(target.getParent(), "." + UUID.randomUUID());
    try {
      for (Map.Entry<String, InputStream> file : model.files().entrySet()) {
        try (OutputStream out = files.create(new Path(draft, file.getKey()))) {
          file.getValue().transferTo(out);
        }
      }
      if (files.exists(target) || !files.rename(draft, target)) {
        throw new TensorException(
            folder
                + " exists, or cannot be made. Save each version of a model to a folder of its own.");
      }
    } finally {
      files.delete(draft, true);
    }
  }

  private static FileSystem fileSystem(SparkSession spark, String folder) throws IOException {
    return new Path(folder).getFileSystem(spark.sparkContext().hadoopConfiguration());
  }
}
