package io.sparktensor.spark.internal.source.scan;

import static java.util.Objects.requireNonNull;

import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.source.Options;
import io.sparktensor.spark.internal.source.TensorFileFormat;
import io.sparktensor.spark.internal.source.parquet.OlderParquetView;
import java.io.Serial;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.And;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.IsNotNull;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.PlanExpression;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.execution.ColumnarToRowExec;
import org.apache.spark.sql.execution.FileSourceScanExec;
import org.apache.spark.sql.execution.FilterExec;
import org.apache.spark.sql.execution.InputAdapter;
import org.apache.spark.sql.execution.ProjectExec;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.WholeStageCodegenExec;
import org.apache.spark.sql.execution.datasources.FileFormat;
import org.apache.spark.sql.execution.datasources.HadoopFsRelation;
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.util.SerializableConfiguration;
import org.jspecify.annotations.Nullable;

/**
 * A query that only selects columns and filters rows of Parquet files, so its pages can be decoded
 * straight into blocks.
 *
 * @param table the schema that the {@code tensor} source checks files against; null for Spark's own
 *     Parquet
 * @param output the columns to give, in order
 * @param conditions the filter's parts, tested in turn, since one may guard the next
 * @param filterColumns the columns that the conditions read
 */
record DirectScan(
    Broadcast<SerializableConfiguration> conf,
    @Nullable StructType table,
    StructType partitionColumns,
    List<Attribute> output,
    List<Expression> conditions,
    List<Attribute> filterColumns,
    boolean trustsStatistics)
    implements Serializable {
  private static final String DELTA = "org.apache.spark.sql.delta.DeltaParquetFileFormat";

  /** Says why a query or a file is left to Spark. */
  static final class Unsupported extends Exception {
    @Serial private static final long serialVersionUID = 1;

    Unsupported(String reason) {
      super(reason, null, false, false);
    }
  }

  /**
   * Checks that a plan can be scanned directly. The costly part, a broadcast, waits until the
   * supplier is called.
   */
  static Supplier<DirectScan> of(SparkSession spark, SparkPlan plan) throws Unsupported {
    SparkPlan rest = unwrapped(plan);
    List<Attribute> output = new ArrayList<>(Scala.list(plan.output()));
    if (rest instanceof ProjectExec project) {
      output.clear();
      for (NamedExpression column : Scala.list(project.projectList())) {
        if (!((column instanceof Alias alias ? alias.child() : column)
            instanceof Attribute source)) {
          throw new Unsupported("column \"" + column.name() + "\" is computed");
        }
        output.add(source);
      }
      rest = unwrapped(project.child());
    }
    Expression condition = null;
    if (rest instanceof FilterExec filter) {
      condition = filter.condition();
      require(
          condition.deterministic() && !condition.exists(part -> part instanceof PlanExpression),
          "the filter is random, or has a subquery");
      rest = unwrapped(filter.child());
    }
    if (!(rest instanceof FileSourceScanExec scan)) {
      throw new Unsupported("the plan has a " + rest.nodeName().strip());
    }
    HadoopFsRelation relation = scan.relation();
    checkFormat(spark, relation);
    // A query may spell a name in another case than the table does.
    Map<ExprId, Attribute> stored =
        Scala.list(scan.output()).stream()
            .collect(Collectors.toMap(Attribute::exprId, each -> each));
    output.replaceAll(column -> stored.getOrDefault(column.exprId(), column));
    List<Expression> conditions = condition == null ? List.of() : inOrder(condition);
    List<Attribute> filterColumns =
        Scala.list(scan.output()).stream()
            .filter(
                column -> conditions.stream().anyMatch(each -> each.references().contains(column)))
            .toList();
    for (Attribute column : Stream.concat(output.stream(), filterColumns.stream()).toList()) {
      boolean isPartition =
          List.of(relation.partitionSchema().fieldNames()).contains(column.name());
      require(
          (isPartition || List.of(relation.dataSchema().fieldNames()).contains(column.name()))
              && !column.metadata().contains("parquet.field.id")
              && !column.name().startsWith("__delta_internal"),
          "column \"" + column.name() + "\" is not stored under its name");
      require(
          isPartition ? !isWide(column.dataType()) : DirectColumns.reads(column.dataType()),
          "column \"" + column.name() + "\" is " + column.dataType().simpleString());
    }
    AtomicReference<@Nullable DirectScan> made = new AtomicReference<>();
    return () -> {
      if (made.get() == null) {
        Configuration conf = spark.sessionState().newHadoopConfWithOptions(relation.options());
        OlderParquetView.install(conf);
        made.set(
            new DirectScan(
                JavaSparkContext.fromSparkContext(spark.sparkContext())
                    .broadcast(new SerializableConfiguration(conf)),
                relation.fileFormat() instanceof TensorFileFormat ? relation.dataSchema() : null,
                relation.partitionSchema(),
                output,
                conditions,
                filterColumns,
                spark.sessionState().conf().parquetFilterPushDown()));
      }
      return requireNonNull(made.get());
    };
  }

  /** Returns a node without those that Spark puts around it to run it. */
  private static SparkPlan unwrapped(SparkPlan node) {
    return node instanceof WholeStageCodegenExec
            || node instanceof InputAdapter
            || node instanceof ColumnarToRowExec
        ? unwrapped(node.children().head())
        : node;
  }

  /** Returns whether an unsafe row reserves extra bytes for such a value even if it is null. */
  private static boolean isWide(DataType type) {
    return UnsafeRow.isMutable(type) && !UnsafeRow.isFixedLength(type);
  }

  /** Puts null checks first, as Spark's generated code does, so that they guard the others. */
  private static List<Expression> inOrder(Expression condition) {
    return parts(condition)
        .sorted(
            Comparator.comparing(
                part -> !(part instanceof IsNotNull test && test.child() instanceof Attribute)))
        .toList();
  }

  private static Stream<Expression> parts(Expression condition) {
    return condition instanceof And both
        ? Stream.concat(parts(both.left()), parts(both.right()))
        : Stream.of(condition);
  }

  private static void checkFormat(SparkSession spark, HadoopFsRelation relation)
      throws Unsupported {
    Options options = new Options(relation.options());
    FileFormat format = relation.fileFormat();
    if (format instanceof TensorFileFormat) {
      require(
          Arrays.stream(relation.inputFiles()).allMatch(options::isParquet),
          "the files are not Parquet");
    } else if (format.getClass().getName().equals(DELTA)) {
      require(!mapsColumns(format), "the Delta table maps its columns");
    } else {
      // A subclass may read the files in any way.
      require(format.getClass() == ParquetFileFormat.class, "the files are not plain Parquet");
    }
    for (String option : List.of("ignoreCorruptFiles", "ignoreMissingFiles")) {
      require(
          !options.flag(option, spark.conf().get("spark.sql.files." + option)), option + " is set");
    }
  }

  /** With column mapping, a file's column may have the name that another has in the table. */
  private static boolean mapsColumns(FileFormat delta) {
    try {
      return !delta
          .getClass()
          .getMethod("columnMappingMode")
          .invoke(delta)
          .toString()
          .equals("NoMapping");
    } catch (ReflectiveOperationException e) {
      return true;
    }
  }

  static void require(boolean holds, String otherwise) throws Unsupported {
    if (!holds) {
      throw new Unsupported(otherwise);
    }
  }
}
