package io.sparktensor.spark;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Padding;
import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.batch.ColumnType;
import io.sparktensor.internal.load.Collation;
import io.sparktensor.internal.load.ColumnRule;
import io.sparktensor.internal.load.Pace;
import io.sparktensor.internal.load.Pager;
import io.sparktensor.internal.load.RecordCursor;
import io.sparktensor.internal.load.RecordLayout;
import io.sparktensor.spark.internal.Hosts;
import io.sparktensor.spark.internal.Schemas;
import io.sparktensor.spark.internal.catalyst.UnsafeCursor;
import io.sparktensor.spark.internal.catalyst.UnsafeLayout;
import io.sparktensor.spark.internal.convert.Inspection;
import io.sparktensor.spark.internal.load.DriverPages;
import io.sparktensor.spark.internal.load.Frames;
import io.sparktensor.spark.internal.load.LoadPlan;
import io.sparktensor.torch.TorchBatches;
import io.sparktensor.torch.internal.DeviceChoice;
import io.sparktensor.torch.internal.DjlTypes;
import io.sparktensor.torch.internal.Telemetry;
import java.util.Collections;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * Collates a DataFrame into batches of DJL arrays. Each option returns a changed copy.
 *
 * <p>Tensors, numbers, arrays and MLlib vectors become arrays; other columns pass through as lists.
 * This is the one class here that needs DJL's PyTorch engine on the class path.
 */
public final class TorchLoader {
  private final Dataset<Row> frame;
  private final LoadPlan plan;

  private TorchLoader(Dataset<Row> frame, LoadPlan plan) {
    this.frame = frame;
    this.plan = plan;
  }

  public static TorchLoader of(Dataset<?> data) {
    Telemetry.optOut();
    Schemas.columns(data.schema());
    return new TorchLoader(data.toDF(), new LoadPlan());
  }

  /** Sets the rows in a batch; 256 by default. Only the last batch may have fewer. */
  public TorchLoader batchSize(int rows) {
    return with(next -> next.batchSize = Checks.atLeast("batchSize", rows, 1));
  }

  /** Leaves out a last batch that is not full. */
  public TorchLoader dropLast(boolean drop) {
    return with(next -> next.dropLast = drop);
  }

  /** Refuses a batch whose rows take more than this; 1 GiB by default. It is never made smaller. */
  public TorchLoader maxBatchBytes(long bytes) {
    return with(next -> next.maxBatchBytes = Checks.atLeast("maxBatchBytes", bytes, 1));
  }

  /** Converts a column while it is gathered, as {@link Tensor#cast} does. */
  public TorchLoader dtype(String column, DType dtype) {
    DjlTypes.require(column, dtype);
    return rule(column, rule -> rule.withDType(dtype));
  }

  /** Puts {@code value} for a column's nulls, which are otherwise an error, and offers a mask. */
  public TorchLoader fill(String column, Number value) {
    return rule(column, rule -> rule.withFill(value));
  }

  /** Collates a column as values and offsets, as a ragged tensor column is by default. */
  public TorchLoader ragged(String column) {
    return rule(column, rule -> rule.withForm(ColumnRule.Form.RAGGED, null));
  }

  /** Collates a column into one padded array, with a mask and lengths. */
  public TorchLoader pad(String column, Padding padding) {
    return rule(column, rule -> rule.withForm(ColumnRule.Form.PADDED, padding));
  }

  /** Collates a column into a list with one array per row. */
  public TorchLoader perRow(String column) {
    return rule(column, rule -> rule.withForm(ColumnRule.Form.ROWS, null));
  }

  /**
   * Builds each batch with a function, which may read Arrow vectors, tensors or rows, and runs on
   * several threads at once. It returns a {@link Tensor}, {@link Ragged}, {@link Padded}, {@link
   * TensorChunks} or {@link Batch}, or any nesting of lists and maps: those move to the device, and
   * all else passes through.
   */
  public TorchLoader collate(TensorFunction<Batch, ?> function) {
    return with(next -> next.collation = new Collation(next.collation.rules(), function));
  }

  /**
   * Sets the device: {@code cpu}, {@code cuda}, one such as {@code cuda:1}, or the default {@code
   * auto}, which is the GPU that Spark gave the task, else the CPU.
   */
  public TorchLoader device(String name) {
    return with(next -> next.device = DeviceChoice.parse(name));
  }

  /** Sets how many batches are prepared ahead of the consumer; 2 by default. */
  public TorchLoader prefetch(int batches) {
    return with(
        next -> next.pace = new Pace(Checks.atLeast("prefetch", batches, 1), next.pace.threads()));
  }

  /** Sets the threads that gather and collate; by default the machine's cores, from 2 to 8. */
  public TorchLoader threads(int count) {
    return with(
        next -> next.pace = new Pace(next.pace.prefetch(), Checks.atLeast("threads", count, 1)));
  }

  /** Streams the batches to the driver, in partition order and in bounded memory. */
  public TorchBatches iterator() {
    Dataset<Row> hinted = hinted();
    return plan.open(
        Hosts.of(frame.sparkSession()),
        Schemas.columns(hinted.schema()),
        workspace -> new DriverPages(hinted, workspace.threads()));
  }

  /**
   * Runs a function over each partition's batches, on the executors, and returns its results in
   * partition order. The batches end with the function.
   */
  public <R> List<R> mapPartitions(TensorFunction<TorchBatches, R> function) {
    Dataset<Row> hinted = hinted();
    StructType schema = hinted.schema();
    Hosts hosts = Hosts.of(frame.sparkSession());
    LoadPlan options = plan;
    return Frames.rows(hinted)
        .mapPartitions(
            rows -> {
              RecordLayout layout = new UnsafeLayout(schema);
              RecordCursor cursor = new UnsafeCursor(rows, schema);
              // Closed here and not at the task's end: by then Spark has freed what the reader is
              // reading.
              try (TorchBatches batches =
                  options.open(
                      hosts,
                      layout.columns(),
                      workspace ->
                          new Pager(cursor, layout, workspace.pages(), options.batchSize))) {
                return Collections.singleton(function.apply(batches)).iterator();
              }
            })
        .collect();
  }

  /** Is {@link #mapPartitions} with no result. */
  public void foreachPartition(
      org.apache.spark.api.java.function.VoidFunction<TorchBatches> function) {
    mapPartitions(
        batches -> {
          function.call(batches);
          return true;
        });
  }

  /**
   * A batch of nothing but nulls shows no dtype or shape, so columns that allow them need a hint.
   */
  private Dataset<Row> hinted() {
    Dataset<Row> hinted = frame;
    for (ColumnType column : Schemas.columns(frame.schema())) {
      ColumnRule rule = plan.collation.rule(column.name());
      boolean allowsNulls =
          rule.fill() != null
              || rule.form() == ColumnRule.Form.PADDED
              || rule.form() == ColumnRule.Form.ROWS;
      if (column.isTensor() && allowsNulls) {
        TensorSpec spec = Inspection.complete(frame, column.name());
        // The first row says nothing about the rank of the others.
        boolean ranksMayDiffer = column.isRagged() && rule.padding() == null;
        hinted =
            Inspection.withHint(
                hinted,
                column.name(),
                ranksMayDiffer
                    ? spec.dtype().map(column.spec()::withDType).orElse(column.spec())
                    : spec);
      }
    }
    return hinted;
  }

  private TorchLoader rule(String column, UnaryOperator<ColumnRule> change) {
    StructField field = Schemas.field(frame.schema(), column);
    if (Schemas.column(field).form() == ColumnType.Form.OTHER) {
      throw new TensorException(
          "Column \"%s\" is %s, which passes through as a list. To collate it, cast it to numbers first."
              .formatted(column, field.dataType().simpleString()));
    }
    return with(next -> next.collation = next.collation.with(column, change));
  }

  private TorchLoader with(Consumer<LoadPlan> change) {
    LoadPlan next = plan.clone();
    change.accept(next);
    return new TorchLoader(frame, next);
  }
}
