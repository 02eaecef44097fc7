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
  /** A reader that keeps the weights off the heap. */
  interface Streams extends SavedModel.Reader {
    @Override
    InputStream open(String name) throws IOException;

    @Override
    default byte[] read(String name) throws IOException {
      try (InputStream in = open(name)) {
        return in.readAllBytes();
      }
    }
  }

  private ModelFiles() {}

  public static SavedModel load(SparkSession spark, String folder) throws IOException {
    FileSystem files = fileSystem(spark, folder);
    return load(folder, name -> files.open(new Path(folder, name)));
  }

  static SavedModel load(String where, Streams files) throws IOException {
    return SavedModel.load(where, files);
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

  static FileSystem fileSystem(SparkSession spark, String folder) throws IOException {
    return new Path(folder).getFileSystem(spark.sessionState().newHadoopConf());
  }
}
