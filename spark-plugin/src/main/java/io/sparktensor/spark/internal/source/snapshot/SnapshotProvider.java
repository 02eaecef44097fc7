package io.sparktensor.spark.internal.source.snapshot;

import io.sparktensor.spark.internal.compat.RightJar;
import io.sparktensor.spark.internal.source.Options;
import io.sparktensor.spark.internal.source.SchemaRelation;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.SaveMode;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.sources.CreatableRelationProvider;
import org.apache.spark.sql.types.DataType;

/** Writes a snapshot as a data source. Python names this class, also under Spark Connect. */
public final class SnapshotProvider implements CreatableRelationProvider {
  @Override
  public BaseRelation createRelation(
      SQLContext context,
      SaveMode mode,
      scala.collection.immutable.Map<String, String> given,
      Dataset<Row> data) {
    RightJar.require();
    Options options = new Options(given);
    SnapshotJob.run(
        data,
        options.get("path", ""),
        data.sparkSession().sessionState().newHadoopConfWithOptions(given),
        mode,
        options.number("shuffleSeed"),
        options.number("blockBytes"));
    return new SchemaRelation(context, data.schema());
  }

  /** A block holds every type. By default, Spark 4 refuses intervals and variants. */
  @SuppressWarnings("MissingOverride") // Spark 3.5 has no such method.
  public boolean supportsDataType(DataType type) {
    return true;
  }
}
