package io.sparktensor.internal.load;

import io.sparktensor.Batch;
import io.sparktensor.DType;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.Access;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.batch.Column;
import io.sparktensor.internal.batch.ColumnType;
import io.sparktensor.internal.batch.Packer;
import io.sparktensor.internal.batch.Scope;
import io.sparktensor.internal.batch.Selection;
import io.sparktensor.internal.batch.SpecCheck;
import io.sparktensor.internal.batch.Workspace;
import java.util.ArrayList;
import java.util.List;
import java.util.function.UnaryOperator;

/** Turns selected rows into a staged batch. Several threads may call it at once. */
public final class Collator {
  private final List<SpecCheck> checks;
  private final Collation collation;
  private final Destination destination;
  private final Workspace workspace;

  public Collator(
      List<ColumnType> columns, Collation collation, Destination destination, Workspace workspace) {
    this.checks = columns.stream().map(SpecCheck::new).toList();
    this.collation = collation;
    this.destination = destination;
    this.workspace = workspace;
  }

  /** Closes {@code rows}. */
  public HostBatch collate(Selection rows) {
    Scope scope = workspace.openScope();
    try (rows) {
      try {
        List<Column> columns = new ArrayList<>();
        for (SpecCheck check : checks) {
          columns.add(
              new Column(
                  new Packer(check, conversion(check.type().name()), rows, columns.size(), scope)));
        }
        Batch batch = Access.batch(columns, scope);
        TensorFunction<Batch, ?> function = collation.function();
        return new Stager(collation, destination, scope)
            .stage(rows.size(), function == null ? batch : function.apply(batch));
      } catch (Exception e) {
        scope.close();
        throw Failures.rethrow(e);
      }
    }
  }

  /**
   * With no function to see the rows first, they are gathered in the destination's dtype at once.
   */
  private UnaryOperator<DType> conversion(String column) {
    DType wanted = collation.rule(column).dtype();
    if (wanted != null) {
      return own -> wanted;
    }
    return collation.function() == null
        ? own -> destination.accept(column, own)
        : UnaryOperator.identity();
  }
}
