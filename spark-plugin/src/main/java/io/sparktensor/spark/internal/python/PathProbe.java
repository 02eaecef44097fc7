package io.sparktensor.spark.internal.python;

import io.sparktensor.spark.internal.source.ReadErrors;
import io.sparktensor.spark.internal.source.SchemaRelation;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.sources.RelationProvider;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;

/**
 * Tells Python where Spark looks for a path with no scheme. It is a data source, which Spark
 * Connect reaches too, and its one column is named for the working folder of the default file
 * system.
 */
public final class PathProbe implements RelationProvider {
  @Override
  public BaseRelation createRelation(
      SQLContext context, scala.collection.immutable.Map<String, String> given) {
    Configuration conf = context.sparkSession().sessionState().newHadoopConf();
    String folder =
        ReadErrors.file(
            FileSystem.getDefaultUri(conf),
            () -> {
              FileSystem system = FileSystem.get(conf);
              return system.makeQualified(system.getWorkingDirectory()).toString();
            });
    return new SchemaRelation(context, new StructType().add(folder, DataTypes.StringType));
  }
}
