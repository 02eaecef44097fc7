"""Regroups Spark's Arrow batches into a function's batches, and its results back.

A call of NumPy, Arrow or the JVM costs more than a small batch's bytes do, so small batches are
decoded and encoded a block at a time.
"""

import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._spark._reader import CellReader
from spark_tensor._spark._writer import CellWriter, CheckedColumns
from spark_tensor._tensor import _columns, _ragged, _results
from spark_tensor._tensor._columns import DENSE, Column, Plain, Tensors

_BLOCK_BYTES = 2 << 20
RESULT_BYTES = 1 << 20
# Encoding copies a result anyway, so for Spark only far smaller ones are worth joining first.
ENCODED_RESULT_BYTES = 1 << 17
_MESSAGE_BYTES = 2 << 20

# A slow function's results go at once, since a limit above may need no more of them.
_LONGEST_WAIT = 0.02


def read(
    batches: Iterator[pa.RecordBatch], decode: CellReader, rows: int, size: int
) -> Iterator[dict[str, Column]]:
    """Gives batches of at most that many rows and bytes."""
    for table in _regroup(batches, rows, size):
        starts = range(0, len(table), rows)
        # With nulls or mixed ranks, a batch would take its rank from rows that are not its own.
        if len(starts) > 1 and not any(column.null_count for column in table.columns):
            block = decode(table)
            if not any(map(_ranks_differ, block.values())):
                yield from _columns.batches(block, [*starts, len(table)])
                continue
        yield from (decode(table.slice(at, rows)) for at in starts)


def grouped(
    results: Iterator[Mapping[str, Column]], writer: CellWriter, least: int = RESULT_BYTES
) -> Iterator[CheckedColumns]:
    """Joins the results that travel together. Each must be sent before the next is asked for."""
    held: list[CheckedColumns] = []
    size, since = 0, time.monotonic()
    for result in results:
        new = []
        if _results.same_length(result):
            new.append(writer.checked(result))
            size += sum(map(_size, new[0]))
        del result
        if size < least and time.monotonic() - since < _LONGEST_WAIT:
            # The function may reuse its arrays for the next.
            if new:
                held.append(list(map(_copy, new[0])))
            continue
        # A large result goes alone, since joining would copy it.
        yield from map(_joined, filter(None, [held + new] if size < 2 * least else [held, new]))
        held, new, size, since = [], [], 0, time.monotonic()
    if held:
        yield _joined(held)


def encoded(result: CheckedColumns, writer: CellWriter) -> Iterator[pa.RecordBatch]:
    """Encodes a result in pieces that stay in the CPU's cache, and that Spark reads meanwhile."""
    rows = _columns.length(result[0])
    step = max(1, rows * _MESSAGE_BYTES // max(1, sum(map(_size, result))))
    if step >= rows:
        yield writer.encode(result)
        return
    for start in range(0, rows, step):
        yield writer.encode([_columns.part(each, start, step) for each in result])


def _joined(batches: list[CheckedColumns]) -> CheckedColumns:
    return (
        batches[0] if len(batches) == 1 else list(map(_joined_column, zip(*batches, strict=True)))
    )


def _joined_column(parts: tuple[Any, ...]) -> Column:
    first = parts[0]
    if all(isinstance(part, DENSE) for part in parts):
        joined: Column = type(first)(np.concatenate([part.dense for part in parts], casting="no"))
        return joined
    if isinstance(first, Tensors):
        return Tensors(first.kind, _ragged.joined([part.rows for part in parts]), first.shape)
    return Plain(pa.concat_arrays([part.array for part in parts]))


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
                batch = batch.slice(count)
                rows_left -= count
                bytes_left -= count * each
            if count == 0 or rows_left == 0:
                yield pa.Table.from_batches(held)
                held, rows_left, bytes_left = [], rows, size
    if held:
        yield pa.Table.from_batches(held)


def _ranks_differ(column: Column) -> bool:
    if isinstance(column, DENSE):
        return False
    return isinstance(column, Tensors) and bool((column.rows.shapes < 0).any())


def _size(part: Column) -> int:
    if isinstance(part, DENSE):
        # A row with no elements still takes memory on its way.
        return part.dense.nbytes + 8 * len(part.dense)
    if isinstance(part, Plain):
        return int(part.array.nbytes)
    return int(part.rows.values.nbytes + part.rows.offsets.nbytes + part.rows.shapes.nbytes)


def _copy(part: Column) -> Column:
    if isinstance(part, DENSE):
        return type(part)(part.dense.copy())
    if isinstance(part, Plain):
        return Plain(pa.concat_arrays([part.array]))
    rows = part.rows
    rows = _ragged.trusted(rows.values.copy(), rows.offsets.copy(), rows.shapes.copy())
    return Tensors(part.kind, rows, part.shape)
