package io.sparktensor.ml.internal;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.BadRows;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.RaggedChunk;
import io.sparktensor.internal.preprocess.Pad;
import io.sparktensor.internal.preprocess.PreprocessingErrors;
import io.sparktensor.internal.preprocess.PreprocessingStep;
import io.sparktensor.internal.preprocess.Tokenize;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.ml.Port;
import java.util.ArrayList;
import java.util.List;

/** Turns a preprocessed batch into the tensors that a network is called with. */
public final class NetworkArguments {
  private NetworkArguments() {}

  /**
   * Returns one tensor for each feature, but two for a ragged one: its values and its offsets. The
   * batch must have been padded already.
   */
  public static List<TensorView> of(BatchColumns batch, List<Port> features, Pad pad) {
    List<TensorView> all = new ArrayList<>();
    for (Port feature : features) {
      TensorSpec spec = feature.spec().orElseThrow();
      DType dtype = spec.dtype().orElseThrow();
      Column column = batch.column(feature.name());
      // A narrower dtype is widened, which changes no value. That forgets what has been stacked.
      if (column.spec().dtype().orElse(null) != dtype) {
        column = column.converting(own -> own.fitsIn(dtype) ? dtype : own);
      }
      try {
        all.addAll(gather(column, feature, isRagged(feature, pad)));
      } catch (TensorException e) {
        throw PreprocessingErrors.forModel(e);
      }
    }
    return all;
  }

  /** Returns the preprocessed columns, and refuses them if their number of rows has changed. */
  public static BatchColumns oneForEach(Batch raw, Batch prepared) {
    if (prepared.rows() != raw.rows()) {
      throw new IllegalStateException(
          "The preprocessor gave %d rows for %d. A model's mapper must give one for each."
              .formatted(prepared.rows(), raw.rows()));
    }
    return Internals.columns(prepared);
  }

  public static boolean isRagged(Port feature, Pad pad) {
    return feature.shape().contains(TensorSpec.ANY) && pad.of(feature.name()) == null;
  }

  /**
   * Refuses the rows in which a feature is null, as {@link BadRows}. The steps made the columns.
   */
  public static void requireWhole(
      BatchColumns unpadded, List<Port> features, Pad pad, List<PreprocessingStep> steps) {
    BadRows.Found nulls = new BadRows.Found();
    for (Port feature : features) {
      boolean[] present;
      try {
        present = unpadded.column(pad.source(feature.name())).present();
      } catch (TensorException e) {
        throw PreprocessingErrors.forModel(e);
      }
      TensorException refusal = null;
      for (int row = 0; row < present.length; row++) {
        if (!present[row]) {
          refusal = refusal != null ? refusal : isNull(feature, pad, steps);
          nulls.add(row, refusal);
        }
      }
    }
    nulls.throwIfAny();
  }

  private static TensorException isNull(Port feature, Pad pad, List<PreprocessingStep> steps) {
    for (PreprocessingStep step : steps) {
      if (step instanceof Tokenize text && text.output().equals(pad.source(feature.name()))) {
        return new TensorException(
            "The text in column \"%s\" is null. Filter such rows out, or give them an empty string."
                .formatted(text.input()));
      }
    }
    return new TensorException(
        "The network takes %s, and a row is null. Filter such rows out, or save the model with a TensorImputer."
            .formatted(feature));
  }

  private static List<TensorView> gather(Column column, Port feature, boolean ragged) {
    int[] shape = feature.spec().orElseThrow().shape().orElseThrow();
    if (!ragged) {
      TensorView stacked = column.stack(null);
      check(feature, stacked.dtype(), Shapes.tail(stacked.shape()), shape);
      return List.of(stacked);
    }
    RaggedChunk rows = column.concatenateWithoutNulls();
    for (int row = 0; row < rows.rows(); row++) {
      check(feature, rows.values().dtype(), rows.shapes().shape(row), shape);
    }
    return List.of(rows.values(), rows.shapes().offsets(rows.rows() + 1));
  }

  private static void check(Port feature, DType dtype, int[] row, int[] shape) {
    if (!dtype.toString().equals(feature.dtype()) || !Shapes.matches(shape, row)) {
      throw new TensorException(
          "The network takes %s, and a row is %s%s. Cast or reshape the column."
              .formatted(feature, dtype, Shapes.format(row)));
    }
  }
}
