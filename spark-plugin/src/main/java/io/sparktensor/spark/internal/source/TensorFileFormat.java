package io.sparktensor.spark.internal.source;

import io.sparktensor.TensorException;
import io.sparktensor.spark.internal.compat.PageChecks;
import io.sparktensor.spark.internal.compat.RightJar;
import io.sparktensor.spark.internal.compat.Scala;
import io.sparktensor.spark.internal.source.parquet.OlderParquetView;
import io.sparktensor.udt.internal.TensorFields;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.execution.datasources.FileFormat;
import org.apache.spark.sql.execution.datasources.OutputWriterFactory;
import org.apache.spark.sql.execution.datasources.PartitionedFile;
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat;
import org.apache.spark.sql.sources.DataSourceRegister;
import org.apache.spark.sql.sources.Filter;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.util.SerializableConfiguration;
import org.jspecify.annotations.Nullable;
import scala.Function1;
import scala.Option;
import scala.Tuple2;
import scala.collection.Iterator;
import scala.collection.immutable.Map;

/**
 * The entry point of {@code format("tensor")}. Where a method is there twice, one overrides in
 * Scala 2.12 and the other in 2.13.
 */
@SuppressWarnings("MissingOverride")
public final class TensorFileFormat implements FileFormat, DataSourceRegister {
  @Override
  public String shortName() {
    return "tensor";
  }

  public Option<StructType> inferSchema(
      SparkSession spark,
      Map<String, String> given,
      scala.collection.immutable.Seq<FileStatus> files) {
    return inferSchema(spark, given, (scala.collection.Seq<FileStatus>) files);
  }

  public Option<StructType> inferSchema(
      SparkSession spark, Map<String, String> given, scala.collection.Seq<FileStatus> files) {
    RightJar.require();
    Options options = new Options(given);
    Configuration conf = spark.sessionState().newHadoopConfWithOptions(given);
    OlderParquetView.install(conf);
    boolean lenient =
        options.flag("ignoreCorruptFiles", spark.conf().get("spark.sql.files.ignoreCorruptFiles"));
    TensorException refusal = null;
    // Spark reads no rows from an empty file, so that gives the schema only as a last resort.
    for (FileStatus file :
        Scala.list(files).stream()
            .sorted(
                Comparator.comparing((FileStatus each) -> each.getLen() == 0)
                    .thenComparing(each -> each.getPath().toString()))
            .toList()) {
      try {
        return Option.apply(DataFiles.schema(file, conf, options));
      } catch (TensorException e) {
        refusal = Objects.requireNonNullElse(refusal, e);
        if (!lenient) {
          break;
        }
      }
    }
    if (refusal != null) {
      throw refusal;
    }
    return Option.empty();
  }

  @Override
  public boolean isSplitable(SparkSession spark, Map<String, String> options, Path path) {
    return true;
  }

  public Function1<PartitionedFile, Iterator<InternalRow>> buildReader(
      SparkSession spark,
      StructType table,
      StructType partitions,
      StructType wanted,
      scala.collection.immutable.Seq<Filter> filters,
      Map<String, String> given,
      Configuration conf) {
    return buildReader(
        spark, table, partitions, wanted, (scala.collection.Seq<Filter>) filters, given, conf);
  }

  public Function1<PartitionedFile, Iterator<InternalRow>> buildReader(
      SparkSession spark,
      StructType table,
      StructType partitions,
      StructType wanted,
      scala.collection.Seq<Filter> filters,
      Map<String, String> given,
      Configuration conf) {
    OlderParquetView.install(conf);
    StructType plain =
        new StructType(
            Arrays.stream(wanted.fields())
                .filter(field -> TensorFields.kind(field.dataType()) == null)
                .toArray(StructField[]::new));
    Configuration checking = new Configuration(conf);
    checking.setBoolean(PageChecks.SETTING, true);
    // With no filters, so that it gives every row, as the readers of the tensors beside it do.
    Function1<PartitionedFile, Iterator<InternalRow>> plainParquet =
        plain.isEmpty()
            ? null
            : new ParquetFileFormat()
                .buildReaderWithPartitionValues(
                    spark,
                    plain,
                    new StructType(),
                    plain,
                    Scala.seq(List.of()),
                    given.$plus(new Tuple2<>(FileFormat.OPTION_RETURNING_BATCH(), "false")),
                    checking);
    return new SplitReader(
        JavaSparkContext.fromSparkContext(spark.sparkContext())
            .broadcast(new SerializableConfiguration(conf)),
        new Options(given),
        table,
        wanted,
        plainParquet);
  }

  @Override
  public OutputWriterFactory prepareWrite(
      SparkSession spark, Job job, Map<String, String> given, StructType schema) {
    RightJar.require();
    Options options = new Options(given);
    Format format = options.formatToWrite();
    WriteRules.checkSchema(format, schema, options);
    WriteRules.checkFolder(format, FileOutputFormat.getOutputPath(job), job.getConfiguration());
    OutputWriterFactory parquet =
        format == Format.PARQUET
            ? new ParquetFileFormat().prepareWrite(spark, job, given, schema)
            : null;
    return new WriterFactory(format, parquet, spark.conf().get("spark.sql.session.timeZone"));
  }

  /** Spark compares formats to tell whether two plans read the same, as for a cached table. */
  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof TensorFileFormat;
  }

  @Override
  public int hashCode() {
    return shortName().hashCode();
  }

  @Override
  public String toString() {
    return shortName();
  }
}
