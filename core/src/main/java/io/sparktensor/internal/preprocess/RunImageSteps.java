package io.sparktensor.internal.preprocess;

import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.column.BatchColumns;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.image.ImageColumn;
import io.sparktensor.internal.image.ImageProgram;

/** Applies image steps to a column, with the random ones replaced or left out. */
public record RunImageSteps(String input, String output, ImageProgram steps)
    implements PreprocessingStep.OneInput {
  public RunImageSteps {
    steps = steps.checked().withoutRandom();
    if (steps.size().isEmpty()) {
      throw new TensorException(
          "These steps give images no one size. End them with a crop, or a resize to a height and a width.");
    }
  }

  @Override
  public ColumnType result(ColumnType column) {
    return ColumnType.tensor(output, TensorSpec.fixed(steps.dtype(), steps.shape(steps.size())));
  }

  @Override
  public BatchColumns apply(BatchColumns batch) {
    return batch.with(
        new ImageColumn(steps, false)
            .apply(batch.column(input), output, row -> 0, true, batch.arena()));
  }
}
