"""Decodes the columns of one row group, a bounded piece at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from spark_tensor._block import _blocks
from spark_tensor._block._blocks import BlockArray
from spark_tensor._storage import _convert
from spark_tensor._storage._files import _retries
from spark_tensor._storage._parquet import _calendar, _cell_pages
from spark_tensor._storage._parquet._footer_parser import RowGroup
from spark_tensor._storage._parquet._footers import TableFile
from spark_tensor._storage._parquet._matching import FileColumn
from spark_tensor._tensor import _columns
from spark_tensor._tensor._errors import in_column

PIECE_BYTES = 16 << 20
"""A larger column is decoded in pieces of a quarter of this, which stay in the processor's cache."""
# A larger one would only copy each page once more.
_LOCAL_BUFFER = 64 << 10


def decode(
    part: TableFile,
    group: RowGroup,
    columns: Iterable[tuple[FileColumn, int]],
    source: Any,
    is_remote: bool,
) -> Iterator[tuple[str, BlockArray]]:
    """Takes each column with its size. Reads small ones several at once, and a large one in pieces."""
    small: list[list[FileColumn]] = []
    room = -1
    for column, size in columns:
        # A second try with PyArrow would download a remote column again.
        chunk = None if is_remote else _cell_pages.chunk_of(part, group, column)
        if chunk is not None and (rows := _cell_pages.stacked(source, chunk)) is not None:
            yield column.decoder.field.name, _blocks.of_stacked(rows)
            continue
        if size > PIECE_BYTES:
            buffer = PIECE_BYTES // 2 if is_remote else _LOCAL_BUFFER
            file = part.footer.opened(source, pre_buffer=False, buffer_size=buffer)
            step = max(1, group.rows * PIECE_BYTES // (4 * size))
            pieces = (each.column(0) for each in batches(file, step, group.number, [column.leaves]))
            yield _laid_out(column, pieces, size)
            continue
        if size > room:
            small.append([])
            room = PIECE_BYTES
        small[-1].append(column)
        room -= size
    file = part.footer.opened(source, pre_buffer=is_remote)
    for together in small:
        _retries.check_stop()
        stored = list(dict.fromkeys(column.leaves for column in together))
        table = file.reader.read_row_group(group.number, _numbers(stored), use_threads=False)
        arrays = dict(zip(stored, table.columns, strict=True))
        yield from (_laid_out(each, [arrays[each.leaves]]) for each in together)


def batches(
    file: pq.ParquetFile, rows: int, group: int, columns: Sequence[range]
) -> Iterator[pa.RecordBatch]:
    """Reads the columns that have these leaves. Names would not do: they may repeat, or hold dots."""
    yield from file.reader.iter_batches(rows, [group], _numbers(columns), use_threads=False)


def _numbers(columns: Sequence[range]) -> list[int]:
    return [leaf for leaves in columns for leaf in leaves]


def _laid_out(column: FileColumn, arrays: Iterable[Any], size: int = 0) -> tuple[str, BlockArray]:
    """Takes one array, or pieces of about `size` bytes in all."""

    def pieces() -> Iterator[tuple[pa.Field, pa.Array]]:
        for array in map(_columns.one_array, arrays):
            _retries.check_stop()
            projected = array if column.project is None else column.project(array)
            if column.is_legacy:
                _calendar.require_modern(projected)
            yield column.field, projected

    own = column.decoder
    with in_column(own.field.name):
        laid = (
            _convert.joined(own, pieces(), size) if size else _convert.column(own, *next(pieces()))
        )
    return own.field.name, laid
