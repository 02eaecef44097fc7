package io.sparktensor.spark.internal.source;

import io.sparktensor.TensorException;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.schema.SpecInference;
import io.sparktensor.udt.internal.TensorFields;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.execution.datasources.OutputWriter;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Checks each row against its file's schema. A column with no hint takes its dtype and shape from
 * its first tensor, and rows wait until each has shown one.
 */
final class CheckedWriter extends OutputWriter {
  private static final long MAX_WAITING_BYTES = 256 << 20;

  interface Opener {
    Sink open(StructType complete) throws IOException, InterruptedException;
  }

  private final String path;
  private final Format format;
  private final Opener opener;
  private final StructField[] fields;
  private final @Nullable TensorSpec[] specs;
  private final List<InternalRow> waiting = new ArrayList<>();
  private long waitingBytes;
  private @Nullable Sink sink;
  private boolean ended;

  CheckedWriter(String path, Format format, StructType schema, Opener opener) {
    this.path = path;
    this.format = format;
    this.opener = opener;
    this.fields = schema.fields().clone();
    this.specs = Arrays.stream(fields).map(TensorFields::spec).toArray(TensorSpec[]::new);
  }

  @Override
  public String path() {
    return path;
  }

  @Override
  public void write(InternalRow row) {
    try {
      if (sink == null) {
        learn(row);
        if (unknown() != null) {
          waiting.add(row.copy());
          waitingBytes +=
              Long.SIZE + (row instanceof UnsafeRow packed ? packed.getSizeInBytes() : 0);
          if (waitingBytes > MAX_WAITING_BYTES) {
            throw onlyNulls();
          }
          return;
        }
      }
      pass(open(), row);
    } catch (InterruptedException e) {
      waiting.clear();
      throw Failures.rethrow(e);
    } catch (IOException | RuntimeException e) {
      waiting.clear();
      throw ReadErrors.<RuntimeException>unchecked(e);
    }
  }

  /** Completes the file. With no rows and no hint there is no schema, and so no file. */
  @Override
  public void close() {
    if (ended) {
      return;
    }
    ended = true;
    try {
      if (unknown() == null) {
        open().close();
      } else if (!waiting.isEmpty()) {
        throw onlyNulls();
      }
    } catch (InterruptedException e) {
      throw Failures.rethrow(e);
    } catch (IOException e) {
      throw ReadErrors.<RuntimeException>unchecked(e);
    }
  }

  private void learn(InternalRow row) {
    for (int i = 0; i < specs.length; i++) {
      TensorSpec hint = specs[i];
      if (hint != null && !isComplete(hint) && !row.isNullAt(i)) {
        TensorSpec spec = SpecInference.complete(hint, decode(row, i));
        WriteRules.checkSpec(format, fields[i].name(), spec);
        specs[i] = spec;
        fields[i] = TensorFields.field(fields[i].name(), spec);
      }
    }
  }

  private Sink open() throws IOException, InterruptedException {
    if (sink == null) {
      sink = opener.open(new StructType(fields));
      for (InternalRow row : waiting) {
        pass(sink, row);
      }
      waiting.clear();
    }
    return sink;
  }

  private void pass(Sink target, InternalRow row) throws IOException, InterruptedException {
    @Nullable Object[] values = new Object[fields.length];
    for (int i = 0; i < values.length; i++) {
      TensorSpec spec = specs[i];
      if (row.isNullAt(i)) {
        WriteRules.checkNull(format, fields[i].name());
      } else if (spec == null) {
        values[i] = row.get(i, fields[i].dataType());
      } else {
        TensorView tensor = decode(row, i);
        WriteRules.checkRow(format, fields[i].name(), spec, tensor);
        values[i] = tensor;
      }
    }
    target.write(values);
  }

  private TensorView decode(InternalRow row, int column) {
    return SpecInference.decode(fields[column].name(), row.getBinary(column));
  }

  private @Nullable String unknown() {
    return IntStream.range(0, specs.length)
        .filter(i -> specs[i] != null && !isComplete(specs[i]))
        .mapToObj(i -> fields[i].name())
        .findFirst()
        .orElse(null);
  }

  private static boolean isComplete(TensorSpec spec) {
    return spec.dtype().isPresent() && spec.shape().isPresent();
  }

  private TensorException onlyNulls() {
    return new TensorException(
        "Column \"%s\" has no hint of its dtype and shape, and a file starts with %d nulls in it. Declare both, as in tensor(x, array(-1, 3), 'uint8')."
            .formatted(unknown(), waiting.size()));
  }
}
