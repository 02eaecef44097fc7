"""Between Spark's Arrow batches and a function's.

A call of NumPy, Arrow or the JVM costs more than a small batch's bytes do, so small batches are
decoded and encoded a block at a time.
"""

import time
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from spark_tensor import _columns, _ragged
from spark_tensor._columns import CellReader, Column, Tensors
from spark_tensor._ragged import Ragged
from spark_tensor._writer import CellWriter, Checked

_BLOCK_BYTES = 1 << 19

# A slow function's results go at once, since a limit above may need no more of them.
_LONGEST_WAIT = 0.02


def read(
    batches: Iterator[pa.RecordBatch], decode: CellReader, rows: int, size: int
) -> Iterator[dict[str, Column]]:
    """Gives batches of at most that many rows and bytes."""
    for table in _regroup(batches, rows, size):
        block = decode(table)
        if len(table) <= rows:
            yield block
        elif any(map(_ranks_differ, block.values())):
            # A batch's shapes have as many axes as its own rows do.
            yield from (decode(table.slice(at, rows)) for at in range(0, len(table), rows))
        else:
            for at in range(0, len(table), rows):
                yield {name: _columns.part(column, at, rows) for name, column in block.items()}


def write(results: Iterator[Mapping[str, Column]], writer: CellWriter) -> Iterator[pa.RecordBatch]:
    held: list[Checked] = []
    size, since = 0, time.monotonic()
    for result in results:
        batch = writer.checked(result)
        size += sum(map(_size, batch))
        if size < _BLOCK_BYTES and time.monotonic() - since < _LONGEST_WAIT:
            # The function may reuse its arrays for the next.
            held.append([_copy(part) for part in batch])
            continue
        if size < 2 * _BLOCK_BYTES or not held:
            yield writer.encode([*held, batch])
        else:
            yield from (writer.encode(held), writer.encode([batch]))
        held, size, since = [], 0, time.monotonic()
    if held:
        yield writer.encode(held)


def _regroup(batches: Iterator[pa.RecordBatch], rows: int, size: int) -> Iterator[pa.Table]:
    """Gives one batch, or a block of whole ones. Each row counts as its own batch's mean size."""
    held: list[pa.RecordBatch] = []
    rows_left, bytes_left = rows, size
    for batch in batches:
        each = max(1, batch.nbytes // max(1, len(batch)))
        while len(batch):
            whole = 0 if held else min(len(batch), min(size, _BLOCK_BYTES) // each) // rows * rows
            if whole:
                yield pa.Table.from_batches([batch.slice(0, whole)])
                batch = batch.slice(whole)
                continue
            count = min(len(batch), rows_left, max(bytes_left // each, 0 if held else 1))
            if count:
                held.append(batch.slice(0, count))
                batch, rows_left, bytes_left = (
                    batch.slice(count),
                    rows_left - count,
                    bytes_left - count * each,
                )
            if count == 0 or rows_left == 0:
                yield pa.Table.from_batches(held)
                held, rows_left, bytes_left = [], rows, size
    if held:
        yield pa.Table.from_batches(held)


def _ranks_differ(column: Column) -> bool:
    if not isinstance(column, Tensors) or column.kind == "fixed":
        return False
    return bool(((column.rows.shapes[:, -1:] < 0).any(1) & _ragged.present(column.rows)).any())


def _size(part: Ragged | pa.Array) -> int:
    return int(
        part.values.nbytes + part.offsets.nbytes if isinstance(part, Ragged) else part.nbytes
    )


def _copy(part: Ragged | pa.Array) -> Ragged | pa.Array:
    if isinstance(part, Ragged):
        return _ragged.trusted(part.values.copy(), part.offsets.copy(), part.shapes.copy())
    return part.take(np.arange(len(part)))
