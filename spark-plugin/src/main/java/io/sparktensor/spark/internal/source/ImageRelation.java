package io.sparktensor.spark.internal.source;

import io.sparktensor.internal.table.ClassNames;
import io.sparktensor.internal.tensor.HeapGuard;
import io.sparktensor.spark.internal.session.HadoopBytes;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.sources.PrunedScan;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.MetadataBuilder;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.util.SerializableConfiguration;
import org.jspecify.annotations.Nullable;

/** Listed files as rows. A file is read only if the query needs its bytes. */
final class ImageRelation extends SchemaRelation implements PrunedScan {
  private static final long TASK_BYTES = 128 << 20;

  /** The cost of opening a file, counted as bytes when files are divided among tasks. */
  private static final long OPENING = 32 << 10;

  private final Configuration conf;
  private final List<Labelled> files;

  /** A file that is in no class has neither a name nor a label. */
  private record Labelled(String path, long size, @Nullable String name, @Nullable Long label)
      implements Serializable {}

  ImageRelation(
      SQLContext context,
      Configuration conf,
      List<ImageListing.File> listed,
      ImageClasses classes,
      Media media) {
    super(context, schema(listed, classes, media));
    this.conf = conf;
    Map<String, Long> labels = new HashMap<>();
    classes.names().forEach(name -> labels.put(name, (long) labels.size()));
    this.files =
        listed.stream()
            .map(
                file -> {
                  String name = classes.bySubpath().get(file.subpath());
                  return new Labelled(file.path(), file.size(), name, labels.get(name));
                })
            .toList();
  }

  private static StructType schema(
      List<ImageListing.File> listed, ImageClasses classes, Media media) {
    boolean nullable =
        listed.stream().anyMatch(file -> !classes.bySubpath().containsKey(file.subpath()));
    Metadata names =
        new MetadataBuilder()
            .putStringArray(ClassNames.SPARK_KEY, classes.names().toArray(String[]::new))
            .build();
    return new StructType()
        .add("path", DataTypes.StringType, false)
        .add("class", DataTypes.StringType, nullable)
        .add("label", DataTypes.LongType, nullable, names)
        .add(media.column(), DataTypes.BinaryType, false);
  }

  @Override
  public long sizeInBytes() {
    return files.stream().mapToLong(file -> file.size() + OPENING).sum();
  }

  @Override
  public RDD<Row> buildScan(String[] columns) {
    JavaSparkContext spark = JavaSparkContext.fromSparkContext(sqlContext().sparkContext());
    long share = Math.min(TASK_BYTES, sizeInBytes() / spark.defaultParallelism() + 1);
    List<List<Labelled>> tasks = new ArrayList<>();
    long bytes = share;
    for (Labelled file : files) {
      if (bytes >= share) {
        tasks.add(new ArrayList<>());
        bytes = 0;
      }
      tasks.get(tasks.size() - 1).add(file);
      bytes += file.size() + OPENING;
    }
    Broadcast<SerializableConfiguration> shared =
        spark.broadcast(new SerializableConfiguration(conf));
    return spark
        .parallelize(tasks, tasks.size())
        .flatMap(List::iterator)
        .map(file -> row(file, columns, shared.value().value()))
        .rdd();
  }

  private static Row row(Labelled file, String[] columns, Configuration conf) {
    @Nullable Object[] values = new Object[columns.length];
    Arrays.setAll(
        values,
        i ->
            switch (columns[i]) {
              case "path" -> file.path();
              case "class" -> file.name();
              case "label" -> file.label();
              default -> ReadErrors.file(file.path(), () -> read(file, conf));
            });
    return RowFactory.create(values);
  }

  private static byte[] read(Labelled file, Configuration conf) throws IOException {
    HeapGuard.checkCarries("A file", file.size());
    Path path = new Path(file.path());
    try (InputStream in = HadoopBytes.rawSystem(path, conf).open(path)) {
      return in.readAllBytes();
    }
  }
}
