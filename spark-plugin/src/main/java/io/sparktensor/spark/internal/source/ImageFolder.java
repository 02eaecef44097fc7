package io.sparktensor.spark.internal.source;

import io.sparktensor.TensorException;
import io.sparktensor.spark.internal.compat.RightJar;
import org.apache.hadoop.conf.Configuration;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.sources.DataSourceRegister;
import org.apache.spark.sql.sources.RelationProvider;

/**
 * The source {@code tensor-images}: image files, with a folder for each class. Spark's own file
 * sources count 4 MB for each file, and so make thousands of tasks of 100,000 small ones.
 */
public final class ImageFolder implements RelationProvider, DataSourceRegister {
  @Override
  public String shortName() {
    return "tensor-images";
  }

  @Override
  public BaseRelation createRelation(
      SQLContext context, scala.collection.immutable.Map<String, String> given) {
    RightJar.require();
    String folder = new Options(given).get("path", "");
    if (folder.isEmpty()) {
      throw new TensorException("No folder of images is named. Give load one path.");
    }
    Configuration conf = context.sparkSession().sessionState().newHadoopConfWithOptions(given);
    return new ImageRelation(
        context, conf, Guard.file(folder, () -> ImageListing.of(folder, conf)));
  }
}
