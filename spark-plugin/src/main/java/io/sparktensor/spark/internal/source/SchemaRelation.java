package io.sparktensor.spark.internal.source;

import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.types.StructType;

/**
 * A relation that has only a schema. Subclasses add a scan, and a provider that writes returns it
 * as it is.
 */
public class SchemaRelation extends BaseRelation {
  private final SQLContext context;
  private final StructType schema;

  public SchemaRelation(SQLContext context, StructType schema) {
    this.context = context;
    this.schema = schema;
  }

  @Override
  public SQLContext sqlContext() {
    return context;
  }

  @Override
  public StructType schema() {
    return schema;
  }
}
