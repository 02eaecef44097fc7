package io.sparktensor.spark.internal.source.snapshot;

import io.sparktensor.internal.snapshot.Manifest;
import io.sparktensor.internal.table.StoredTable;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.source.SchemaRelation;
import io.sparktensor.spark.internal.source.SnapshotRows;
import java.net.URI;
import java.util.Arrays;
import java.util.HashSet;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.execution.datasources.LogicalRelation;
import org.apache.spark.sql.sources.PrunedScan;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.util.SerializableConfiguration;
import org.jspecify.annotations.Nullable;

/** One version of a snapshot, read in its order by tasks that take some blocks each. */
final class SnapshotRelation extends SchemaRelation implements PrunedScan {
  private static final long TASK_BYTES = 128 << 20;

  private final Path folder;
  private final Configuration conf;
  private final Manifest manifest;
  private final String identity;
  private final StructType stored;

  /** Returns null unless the snapshot has every column of the schema, in that type. */
  static @Nullable SnapshotRelation of(
      SparkSession spark, Path folder, Configuration conf, byte[] text, StructType schema) {
    SnapshotRelation relation = new SnapshotRelation(spark, folder, conf, text, schema);
    return Arrays.stream(schema.fields()).allMatch(relation::has) ? relation : null;
  }

  private SnapshotRelation(
      SparkSession spark, Path folder, Configuration conf, byte[] text, StructType schema) {
    super(spark.sqlContext(), schema);
    this.folder = folder;
    this.conf = conf;
    this.manifest = Manifest.parse(folder.toString(), text);
    this.identity = StoredTable.digest(text);
    this.stored = SnapshotRows.schemaOf(manifest);
  }

  /** Returns whether a query reads a folder's snapshot as it was before rows were appended. */
  static boolean missesAppends(Dataset<Row> query, Path folder, Manifest current) {
    return Scala.list(query.queryExecution().analyzed().collectLeaves()).stream()
        .anyMatch(
            leaf ->
                leaf instanceof LogicalRelation read
                    && read.relation() instanceof SnapshotRelation snapshot
                    && snapshot.folder.equals(folder)
                    && current.blocks().size() > snapshot.manifest.blocks().size()
                    && new HashSet<>(current.blocks()).containsAll(snapshot.manifest.blocks()));
  }

  private boolean has(StructField wanted) {
    return Arrays.stream(stored.fields())
        .anyMatch(
            own ->
                own.name().equals(wanted.name())
                    && own.dataType().asNullable().equals(wanted.dataType().asNullable()));
  }

  @Override
  public long sizeInBytes() {
    return manifest.bytes();
  }

  /** The scan gives {@code InternalRow}s, which Spark need not convert. */
  @Override
  public boolean needConversion() {
    return false;
  }

  @Override
  @SuppressWarnings("unchecked")
  public RDD<Row> buildScan(String[] names) {
    StructType wanted =
        new StructType(
            Arrays.stream(names)
                .map(name -> Schemas.field(stored, name))
                .toArray(StructField[]::new));
    JavaSparkContext context = JavaSparkContext.fromSparkContext(sqlContext().sparkContext());
    Broadcast<SerializableConfiguration> sent =
        context.broadcast(new SerializableConfiguration(conf));
    URI where = folder.toUri();
    long tasks = Math.max(context.defaultParallelism(), manifest.bytes() / TASK_BYTES);
    JavaRDD<InternalRow> rows =
        context
            .parallelize(
                manifest.blocks(), (int) Math.max(1, Math.min(tasks, manifest.blocks().size())))
            .mapPartitions(
                blocks -> SnapshotRows.rows(new Path(where), sent.value().value(), wanted, blocks));
    return (RDD<Row>) (RDD<?>) rows.rdd();
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof SnapshotRelation that
        && identity.equals(that.identity)
        && schema().equals(that.schema());
  }

  @Override
  public int hashCode() {
    return identity.hashCode();
  }

  @Override
  public String toString() {
    return "snapshot " + folder;
  }
}
