package io.sparktensor.torch.internal;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.BatchConcat;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.preprocess.CategoryEncoder;
import io.sparktensor.internal.preprocess.Encode;
import io.sparktensor.internal.preprocess.Pad;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.preprocess.Tokenize;
import io.sparktensor.internal.preprocess.UserFunction;
import io.sparktensor.internal.python.PythonPool;
import io.sparktensor.internal.python.PythonSettings;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.ml.ModelInternals;
import io.sparktensor.ml.Port;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.ml.SavedModel;
import io.sparktensor.ml.internal.NetworkArguments;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.OptionalInt;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * A saved model on a device: its preprocessing and its network. Several threads may use it at once.
 */
public final class Scorer implements AutoCloseable {
  /** Bounds the one-hot rows of one run. With a million categories, each row takes 4 MB. */
  private static final int ONE_HOT_BYTES = 32 << 20;

  private final SavedModel saved;
  private final PythonPool python;
  private final Preprocessor preprocessor;
  private final Pad pad;
  private final LengthBatching batching;
  private final Network network;
  private final List<Port> networkOutputs;
  private final Preprocessor outputSteps;
  private final int maxRows;

  /** If {@code trusted} is null, a model with Python functions is refused. */
  public Scorer(SavedModel saved, @Nullable PythonSettings trusted, String device, int threads) {
    List<PreprocessingStep> steps = ModelInternals.steps(saved.preprocessor());
    long rowBytes = 1;
    for (PreprocessingStep step : steps) {
      if (step instanceof UserFunction user) {
        user.function();
      } else if (step instanceof Tokenize tokenize) {
        tokenize.load();
      } else if (CategoryEncoder.in(step) instanceof Encode encoder && encoder.oneHot()) {
        rowBytes += (long) Float.BYTES * encoder.categories().size();
      }
    }
    this.saved = saved;
    this.networkOutputs = ModelInternals.networkOutputs(saved);
    this.outputSteps = ModelInternals.outputSteps(saved);
    this.maxRows = (int) Math.max(1, ONE_HOT_BYTES / rowBytes);
    this.pad = Pad.endOf(steps);
    OptionalInt gpu = DeviceChoice.parse(device).resolve(null, null);
    this.batching =
        LengthBatching.of(
            ModelInternals.size(saved.weights()),
            gpu.isPresent(),
            ModelInternals.isEmbedding(saved));
    this.python = new PythonPool(trusted, steps);
    this.preprocessor = ModelInternals.preprocessor(python.bind(Pad.before(steps)));
    try {
      this.network = new Network(saved.weights(), gpu, threads);
    } catch (RuntimeException | Error e) {
      python.close();
      throw e;
    }
  }

  /** Preprocesses raw rows and copies them to the device. The result runs the network, once. */
  public Supplier<Batch> prepare(Batch rows) {
    if (rows.rows() == 0) {
      return this::noRows;
    }
    if (rows.rows() > maxRows) {
      BatchColumns all =
          BatchConcat.inParts(
              Internals.columns(rows),
              maxRows,
              part -> Internals.columns(prepare(Internals.batch(part)).get()));
      return () -> Internals.batch(all);
    }
    Batch raw = rows.select(saved.inputs().stream().map(Port::name).toArray(String[]::new));
    BatchColumns prepared = NetworkArguments.oneForEach(rows, preprocessor.apply(raw));
    NetworkArguments.requireWhole(
        prepared, saved.features(), pad, ModelInternals.steps(preprocessor));
    List<List<Integer>> runs = runs(prepared);
    return runs.size() > 1 ? () -> inRuns(prepared, runs) : run(prepared);
  }

  /** Returns the rows that go through the network together, or nothing if none is padded. */
  private List<List<Integer>> runs(BatchColumns prepared) {
    if (pad.columns().isEmpty()) {
      return List.of();
    }
    Collection<List<Integer>> groups =
        pad.byLength()
            ? pad.groups(prepared)
            : List.of(IntStream.range(0, prepared.rows()).boxed().toList());
    long[] sizes = pad.sizes(prepared);
    return groups.stream().flatMap(rows -> batching.runs(rows, sizes).stream()).toList();
  }

  private Supplier<Batch> run(BatchColumns prepared) {
    Network.requireTypes(saved);
    List<TensorView> arguments = NetworkArguments.of(pad.apply(prepared), saved.features(), pad);
    Supplier<List<TensorView>> results = network.prepare(arguments, prepared.arena());
    return () -> outputs(prepared, results.get());
  }

  private Batch inRuns(BatchColumns prepared, List<List<Integer>> runs) {
    List<BatchColumns> parts = new ArrayList<>();
    int[] places = new int[prepared.rows()];
    int place = 0;
    for (List<Integer> group : runs) {
      parts.add(
          Internals.columns(run(prepared.take(group.stream().mapToInt(n -> n).toArray())).get()));
      for (int row : group) {
        places[row] = place++;
      }
    }
    return Internals.batch(BatchConcat.of(parts).take(places));
  }

  private Batch noRows() {
    List<TensorView> results = new ArrayList<>();
    for (Port port : networkOutputs) {
      int[] shape = port.shape().stream().mapToInt(length -> Math.max(0, length)).toArray();
      results.add(TensorView.allocate(DType.parse(port.dtype()), Shapes.prepend(0, shape)));
    }
    return outputs(BatchColumns.onHeap(List.of()), results);
  }

  private Batch outputs(BatchColumns prepared, List<TensorView> results) {
    BatchColumns outputs = BatchColumns.onHeap(List.of());
    for (Port port : networkOutputs) {
      TensorSpec spec = port.spec().orElseThrow();
      int[] shape = Shapes.prepend(prepared.rows(), spec.shape().orElseThrow());
      TensorView result = results.get(outputs.columns().size());
      if (result.dtype() != spec.dtype().orElseThrow()
          || !Shapes.matches(shape, result.shape(), result.shape().length)) {
        throw new IllegalStateException(
            "For %d rows, the network gave %s, and its signature has %s for each. Export it with a first axis that varies, and no other unless a feature is padded."
                .formatted(prepared.rows(), result, port));
      }
      if (spec.kind() == TensorKind.FIXED) {
        outputs = outputs.with(port.name(), result, null);
      } else {
        List<TensorView> rows =
            prepared.rows() == 0 ? List.of() : pad.rowsOf(port.name(), result, prepared);
        outputs =
            outputs.with(
                Column.ofTensors(
                    port.name(), spec, rows.stream().map(TensorView::packed).toList()));
      }
    }
    return outputSteps.apply(Internals.batch(outputs));
  }

  /** Kills the Python processes. Unlike {@link #close}, this is safe while predictions run. */
  public void endFunctions() {
    python.close();
  }

  @Override
  public void close() {
    Failures.closeAll(List.of(python, network));
  }
}
