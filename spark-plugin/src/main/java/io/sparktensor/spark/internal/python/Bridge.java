package io.sparktensor.spark.internal.python;

import io.sparktensor.internal.tensor.Heap;
import io.sparktensor.spark.Tensors;
import io.sparktensor.spark.internal.compat.PageChecks;
import io.sparktensor.spark.internal.source.parquet.WriteOptions;
import io.sparktensor.spark.internal.train.Load;
import io.sparktensor.spark.internal.train.LocalLoads;
import java.io.IOException;
import java.net.URISyntaxException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;

/** What the Python driver calls through Py4J. Loading it needs no DJL. */
public final class Bridge {
  public void register(SparkSession spark) {
    Tensors.register(spark);
  }

  /** Returns the jar's path. */
  public String location() throws URISyntaxException {
    return Path.of(Bridge.class.getProtectionDomain().getCodeSource().getLocation().toURI())
        .toString();
  }

  public Dataset<Row> toPlain(Dataset<Row> frame) {
    return Tensors.toPlain(frame);
  }

  /** {@code specs} is a schema with a tensor field for each column to restore, or empty. */
  public Dataset<Row> fromPlain(Dataset<Row> frame, String specs) {
    return specs.isEmpty()
        ? Tensors.fromPlain(frame)
        : Tensors.fromPlain(frame, Tensors.describe((StructType) DataType.fromJson(specs)));
  }

  /**
   * Serves a DataFrame on the driver, and returns the socket's path.
   *
   * @param spool whether to spool it even if one pass in its order would not need that
   */
  public String serve(Dataset<Row> frame, String options, boolean spool) throws IOException {
    Load.Planned plan = PythonOptions.plan(ControlServer.MAIN, frame, options);
    Served data =
        spool || plan.load().options().needsSpool()
            ? Served.of(LocalLoads.driverSpool(plan))
            : Served.streaming(plan);
    return new ControlServer(Map.of(ControlServer.MAIN, data), report -> {}, List::of).path();
  }

  /** Is an Object, so that Py4J's look at this class needs no MLlib. */
  public Object models() {
    return new ModelBridge();
  }

  /** Returns a query whose Parquet pages are checked, for a job that starts now. */
  public Dataset<Row> verified(Dataset<Row> frame) {
    return PageChecks.verified(frame);
  }

  public void checkCell(long bytes) {
    Heap.checkCarries("A cell", bytes);
  }

  public PythonJob job(SparkSession spark, int workers) {
    return new PythonJob(spark, workers);
  }

  public Map<String, String> writeOptions(Dataset<Row> frame) {
    return WriteOptions.of(frame);
  }
}
