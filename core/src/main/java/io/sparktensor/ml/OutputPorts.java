package io.sparktensor.ml;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.preprocess.Classify;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.util.ArrayList;
import java.util.List;

/** Works out what a model gives, once its output steps have mapped the network's results. */
final class OutputPorts {
  private OutputPorts() {}

  /** Refuses a step that does not fit the output that it reads, by a run on a row of zeros. */
  static List<Port> after(List<Port> network, List<PreprocessingStep> steps) {
    List<Port> ports = new ArrayList<>(network);
    for (PreprocessingStep.Declared step : PreprocessingStep.declared(steps)) {
      List<String> names = ports.stream().map(Port::name).toList();
      int index = names.indexOf(step.reads().get(0));
      Port read = ports.get(index);
      int[] shape = read.shape().stream().mapToInt(length -> length < 0 ? 1 : length).toArray();
      TensorView zeros = TensorView.allocate(DType.parse(read.dtype()), Shapes.prepend(1, shape));
      step.apply(BatchColumns.onHeap(List.of()).with(read.name(), zeros, null));
      if (!(step instanceof Classify)) {
        ports.set(index, new Port(read.name(), DType.FLOAT64.toString(), read.shape()));
      } else if (names.contains(step.output()) || read.shape().contains(-1)) {
        throw new TensorException(
            "Cannot add \"%s\" to the outputs %s. A class is named once, from an output of one shape."
                .formatted(step.output(), ports));
      } else {
        ports.add(new Port(step.output(), Port.STRING, List.of()));
      }
    }
    return List.copyOf(ports);
  }
}
