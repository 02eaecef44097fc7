package io.sparktensor.internal.formats;

import io.sparktensor.DType;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.internal.tensor.TensorView;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Comparator;
import java.util.List;

/** Buffers a column in a local file, since the header before it needs the row count. */
public final class StagedColumn implements AutoCloseable {
  final String name;
  final DType dtype;
  final int[] shape;

  private final FileChannel file;
  private final OutputStream pending;
  private long rows;

  public StagedColumn(String name, TensorSpec spec, Path scratch) throws IOException {
    this.name = name;
    this.dtype = spec.dtype().orElseThrow();
    this.shape = spec.shape().orElseThrow();
    this.file =
        FileChannel.open(
            scratch,
            StandardOpenOption.CREATE_NEW,
            StandardOpenOption.READ,
            StandardOpenOption.WRITE,
            StandardOpenOption.DELETE_ON_CLOSE);
    this.pending = new BufferedOutputStream(Channels.newOutputStream(file), 1 << 16);
  }

  /** Takes a packed heap tensor of this column's dtype and shape. */
  public void add(TensorView row) throws IOException {
    pending.write(row.buffer().array(), row.offset(), row.byteSize());
    rows++;
  }

  public void writeNpy(OutputStream out) throws IOException {
    out.write(Npy.header(dtype, rows, shape));
    copyTo(out);
  }

  public static void writeSafetensors(List<StagedColumn> columns, OutputStream out)
      throws IOException {
    // Widest first, so that every array is aligned for readers that map the file.
    List<StagedColumn> stored =
        columns.stream().sorted(Comparator.comparingInt(column -> -column.dtype.bytes())).toList();
    out.write(Safetensors.header(columns, stored));
    for (StagedColumn column : stored) {
      column.copyTo(out);
    }
  }

  long rows() {
    return rows;
  }

  long bytes() {
    return rows * Shapes.size(dtype, shape) * dtype.bytes();
  }

  private void copyTo(OutputStream out) throws IOException {
    pending.flush();
    Channels.newInputStream(file.position(0)).transferTo(out);
  }

  @Override
  public void close() throws IOException {
    file.close();
  }
}
