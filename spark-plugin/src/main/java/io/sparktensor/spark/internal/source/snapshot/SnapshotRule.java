package io.sparktensor.spark.internal.source.snapshot;

import io.sparktensor.TensorException;
import io.sparktensor.internal.snapshot.Manifest;
import io.sparktensor.spark.internal.compat.Plans;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.source.Options;
import io.sparktensor.spark.internal.source.ReadErrors;
import io.sparktensor.spark.internal.source.SnapshotRows;
import io.sparktensor.spark.internal.source.TensorFileFormat;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Cast;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.datasources.HadoopFsRelation;
import org.apache.spark.sql.execution.datasources.InsertIntoHadoopFsRelationCommand;
import org.apache.spark.sql.execution.datasources.LogicalRelation;
import org.apache.spark.sql.execution.datasources.SaveIntoDataSourceCommand;
import org.apache.spark.sql.execution.datasources.WriteFiles;
import scala.Tuple2;

/**
 * Replaces the plans of Spark's file source for reading and writing snapshots. Those would empty
 * the folder before a write, have no step in which to write a manifest, and list no blocks to read.
 */
public final class SnapshotRule extends Rule<LogicalPlan> {
  /** In the analyzer, a plan that is analyzed has been through this rule. */
  private final boolean skipsAnalyzed;

  private SnapshotRule(boolean skipsAnalyzed) {
    this.skipsAnalyzed = skipsAnalyzed;
  }

  public static void inject(SparkSessionExtensions extensions) {
    SnapshotRule rule = new SnapshotRule(true);
    extensions.injectPostHocResolutionRule(spark -> rule);
  }

  /** A running session takes no more rules for its analyzer, but does for its optimizer. */
  public static void register(SparkSession spark) {
    List<Rule<LogicalPlan>> rules =
        new ArrayList<>(Scala.list(spark.experimental().extraOptimizations()));
    if (Stream.concat(
            rules.stream(),
            Scala.list(spark.sessionState().analyzer().postHocResolutionRules()).stream())
        .noneMatch(SnapshotRule.class::isInstance)) {
      rules.add(new SnapshotRule(false));
      spark.experimental().extraOptimizations_$eq(Scala.seq(rules));
    }
  }

  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    if (!plan.resolved() || (skipsAnalyzed && plan.analyzed())) {
      return plan;
    }
    LogicalPlan node = plan.mapChildren(this::apply);
    if (node instanceof InsertIntoHadoopFsRelationCommand write
        && write.fileFormat() instanceof TensorFileFormat
        && writesSnapshot(write)) {
      return written(write);
    }
    if (node instanceof LogicalRelation read
        && !read.isStreaming()
        && read.relation() instanceof HadoopFsRelation files
        && files.fileFormat() instanceof TensorFileFormat
        && files.location().rootPaths().size() == 1
        && files.partitionSchema().isEmpty()) {
      return scanned(read, files);
    }
    return node;
  }

  /** With no format given, a folder that holds a snapshot stays one. */
  private static boolean writesSnapshot(InsertIntoHadoopFsRelationCommand write) {
    Options options = new Options(write.options());
    return options.namesFormat()
        ? options.namesSnapshot()
        : SnapshotRows.hasManifest(
            write.outputPath(),
            SparkSession.active().sessionState().newHadoopConfWithOptions(write.options()));
  }

  private static LogicalPlan written(InsertIntoHadoopFsRelationCommand write) {
    if (write.partitionColumns().nonEmpty() || write.bucketSpec().isDefined()) {
      throw new TensorException(
          "A snapshot has no partitions or buckets. Leave them out, or write one for each value.");
    }
    LogicalPlan query = write.query() instanceof WriteFiles files ? files.child() : write.query();
    if (write.catalogTable().isDefined() && query instanceof Project resolved) {
      Scala.list(resolved.projectList()).forEach(SnapshotRule::checkInserted);
    }
    List<NamedExpression> columns = new ArrayList<>();
    for (String name : Scala.list(write.outputColumnNames())) {
      Attribute column = query.output().apply(columns.size());
      columns.add(column.withName(name));
    }
    return new SaveIntoDataSourceCommand(
        new Project(Scala.seq(columns), query),
        new SnapshotProvider(),
        write.options().$plus(new Tuple2<>("path", write.outputPath().toString())),
        write.mode());
  }

  /** An insert gives each column the table's metadata, which would hide other class names. */
  private static void checkInserted(NamedExpression column) {
    if (column instanceof Alias alias
        && (alias.child() instanceof Cast cast ? cast.child() : alias.child())
            instanceof Attribute given) {
      SnapshotColumns.checkClasses(alias.name(), given.metadata(), alias.metadata());
    }
  }

  private static LogicalPlan scanned(LogicalRelation read, HadoopFsRelation files) {
    // A table's listing may be from before its first write.
    if (!new Options(files.options()).namesSnapshot()) {
      String[] listed = files.inputFiles();
      if (listed.length != 1 || !listed[0].endsWith("/" + Manifest.FILE)) {
        return read;
      }
    }
    Path folder = files.location().rootPaths().head();
    SparkSession spark = files.sparkSession();
    Configuration conf = spark.sessionState().newHadoopConfWithOptions(files.options());
    byte[] text;
    try {
      text = SnapshotRows.manifestIn(folder, conf);
    } catch (IOException e) {
      throw ReadErrors.inFile(folder, e);
    }
    SnapshotRelation relation =
        text == null ? null : SnapshotRelation.of(spark, folder, conf, text, read.schema());
    return relation == null ? read : Plans.withFirstArgument(read, relation);
  }
}
