package io.sparktensor.spark.internal.source;

import io.sparktensor.internal.tensor.Heap;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.sources.PrunedScan;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.util.SerializableConfiguration;

/** Listed image files as rows. A file is read only if the query needs its bytes. */
final class ImageRelation extends BaseRelation implements PrunedScan {
  private static final StructType SCHEMA =
      StructType.fromDDL(
          "path string not null, class string not null, label long not null, image binary not null");
  private static final long TASK_BYTES = 128 << 20;

  /** What opening a file costs, as bytes. */
  private static final long OPENING = 32 << 10;

  private final SQLContext context;
  private final Configuration conf;
  private final List<ImageListing.File> files;

  ImageRelation(SQLContext context, Configuration conf, List<ImageListing.File> files) {
    this.context = context;
    this.conf = conf;
    this.files = files;
  }

  @Override
  public SQLContext sqlContext() {
    return context;
  }

  @Override
  public StructType schema() {
    return SCHEMA;
  }

  @Override
  public long sizeInBytes() {
    return files.stream().mapToLong(file -> file.size() + OPENING).sum();
  }

  @Override
  public RDD<Row> buildScan(String[] columns) {
    JavaSparkContext spark = JavaSparkContext.fromSparkContext(context.sparkContext());
    long share = Math.min(TASK_BYTES, sizeInBytes() / spark.defaultParallelism() + 1);
    List<List<ImageListing.File>> tasks = new ArrayList<>();
    long bytes = share;
    for (ImageListing.File file : files) {
      if (bytes >= share) {
        tasks.add(new ArrayList<>());
        bytes = 0;
      }
      tasks.get(tasks.size() - 1).add(file);
      bytes += file.size() + OPENING;
    }
    String[] classes =
        files.stream().map(ImageListing.File::folder).distinct().sorted().toArray(String[]::new);
    Broadcast<SerializableConfiguration> shared =
        spark.broadcast(new SerializableConfiguration(conf));
    return spark
        .parallelize(tasks, tasks.size())
        .flatMap(List::iterator)
        .map(file -> row(file, columns, classes, shared.value().value()))
        .rdd();
  }

  private static Row row(
      ImageListing.File file, String[] columns, String[] classes, Configuration conf) {
    Object[] values = new Object[columns.length];
    Arrays.setAll(
        values,
        i ->
            switch (columns[i]) {
              case "path" -> file.path();
              case "class" -> file.folder();
              case "label" -> (long) Arrays.binarySearch(classes, file.folder());
              default -> Guard.file(file.path(), () -> read(file, conf));
            });
    return RowFactory.create(values);
  }

  private static byte[] read(ImageListing.File file, Configuration conf) throws IOException {
    Heap.checkCarries("An image file", file.size());
    Path path = new Path(file.path());
    try (InputStream in = ImageListing.system(path, conf).open(path)) {
      return in.readAllBytes();
    }
  }
}
