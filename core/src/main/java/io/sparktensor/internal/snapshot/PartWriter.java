package io.sparktensor.internal.snapshot;

import io.sparktensor.internal.block.Block;
import io.sparktensor.internal.block.BlockWriter;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.Column;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.ContiguousColumn;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.column.SpecCheck;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.stream.IntStream;
import java.util.zip.CRC32;
import java.util.zip.CheckedOutputStream;

/**
 * Writes one task's rows as blocks of a snapshot, and checks that each tensor column keeps one
 * dtype and, unless it is ragged, one shape.
 */
public final class PartWriter {
  /** A block's size: a request's cost is small beside it, and a 1 GiB window mixes 32. */
  public static final long BLOCK_BYTES = 32 << 20;

  /** So much stays in the processor's cache between its checksum and its write. */
  private static final int STEP = 1 << 20;

  private final Manifest empty;
  private final List<SpecCheck> checks;
  private final String prefix;
  private final Creator creator;
  private final List<Manifest.BlockEntry> written = new ArrayList<>();

  public interface Creator {
    OutputStream create(String file) throws IOException;

    /** Is given each stream when its block is whole, before it is closed. */
    default void finish(OutputStream out) throws IOException {}
  }

  /** {@code prefix} starts the name of each file, and must differ from other tasks'. */
  public PartWriter(Manifest empty, String prefix, Creator creator) {
    this.empty = empty;
    this.checks = empty.columns().stream().map(each -> new SpecCheck(each.type())).toList();
    this.prefix = prefix;
    this.creator = creator;
  }

  public void write(Block block) throws IOException {
    check(block);
    String file = String.format(Locale.ROOT, "%s-%05d.arrow", prefix, written.size());
    CRC32 checksum = new CRC32();
    try (OutputStream out = creator.create(file)) {
      long bytes =
          out instanceof FileOutputStream local
              ? writeInPlace(block, local.getChannel(), checksum)
              : BlockWriter.writeTo(block, new CheckedOutputStream(out, checksum));
      creator.finish(out);
      written.add(
          new Manifest.BlockEntry(file, block.rows(), Math.toIntExact(bytes), checksum.getValue()));
    }
  }

  /** Where it can, it lists only one row, since a list of all costs more than writing them. */
  private void check(Block block) {
    if (IntStream.range(0, checks.size()).allMatch(column -> firstRowDecides(block, column))) {
      try (RowSelection first = new RowSelection(0, 1)) {
        first.add(block, 0, 0);
        Column.over(checks, first, BatchArena.HEAP).forEach(Column::checked);
      }
    } else {
      Column.over(checks, RowSelection.of(block), BatchArena.HEAP).forEach(Column::checked);
    }
  }

  /** Returns whether a column's rows differ only in a length that its spec leaves free. */
  private boolean firstRowDecides(Block block, int column) {
    ColumnType type = checks.get(column).type();
    if (!type.isTensor()) {
      return true;
    }
    ContiguousColumn rows = block.contiguous(column);
    return rows != null
        && (rows.offsets() == null
            || (type.isRagged()
                && type.spec()
                    .shape()
                    .map(shape -> Arrays.equals(shape, rows.shape()))
                    .orElse(true)));
  }

  /** Writes from the block's own memory, which a stream would copy twice. Returns the size. */
  private static long writeInPlace(Block block, FileChannel out, CRC32 checksum)
      throws IOException {
    long size = 0;
    for (ByteBuffer piece : BlockWriter.pieces(block)) {
      while (piece.hasRemaining()) {
        int count = (int) Math.min(piece.remaining(), STEP - size % STEP);
        ByteBuffer step = piece.slice(piece.position(), count);
        checksum.update(step.duplicate());
        while (step.hasRemaining()) {
          size += out.write(step);
        }
        piece.position(piece.position() + count);
      }
    }
    return size;
  }

  /** Returns a manifest of the written blocks, with the dtypes and shapes of their rows. */
  public Manifest part() {
    List<Manifest.ColumnEntry> columns = new ArrayList<>();
    for (Manifest.ColumnEntry column : empty.columns()) {
      String signature = checks.get(columns.size()).spec().signature();
      columns.add(new Manifest.ColumnEntry(column.name(), column.kind(), signature));
    }
    return new Manifest(columns, empty.sparkSchema(), written, false);
  }
}
