"""Measures how large text is once it is decoded, which a footer does not say."""

import contextlib
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from spark_tensor._storage import _convert
from spark_tensor._storage._files._folders import Folder
from spark_tensor._storage._parquet import _row_group_decoding
from spark_tensor._storage._parquet._footer_parser import RowGroup
from spark_tensor._storage._parquet._footers import TableFile

# Text in these encodings may take far more once it is decoded.
_COMPACT = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}
_ROWS, _STEP = 4096, 64

Sample = dict[range, tuple[int, int]]
"""By a column's leaves: the decoded bytes of its first rows, and their number."""


class TextSamples:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._taken: dict[object, Sample] = {}

    def of(self, part: TableFile, group: RowGroup, columns: Sequence[range]) -> Sample:
        """Samples those of the columns that have compact text."""
        with self._folder.naming(part.file.name):
            chunks = part.footer.metadata().row_group(group.number).column
        compact = [
            own for own in dict.fromkeys(columns) if any(_is_compact(chunks(i)) for i in own)
        ]
        # Opening samples the columns that are read, and `text_scale` all: usually the same ones.
        key = part.file.name, group.number, frozenset(compact)
        if compact and key not in self._taken:
            stored = sum(chunks(i).total_compressed_size for own in compact for i in own)
            self._taken[key] = self._take(part, group, compact, stored)
        return self._taken.get(key, {})

    def _take(self, part: TableFile, group: RowGroup, columns: list[range], stored: int) -> Sample:
        sizes, rows, most = dict.fromkeys(columns, 0), 0, _row_group_decoding.PIECE_BYTES
        with self._folder.naming(part.file.name), self._folder.open(part.file) as source:
            at_once = self._folder.is_remote and stored <= most
            file = part.footer.opened(source, pre_buffer=at_once, buffer_size=1 << 20)
            # Damage is reported when the block is read, with the block's name.
            with contextlib.suppress(OSError, pa.ArrowException):
                for batch in _row_group_decoding.batches(file, _STEP, group.number, columns):
                    for leaves, array in zip(columns, batch.columns, strict=True):
                        sizes[leaves] += _convert.without_encodings(array).nbytes
                    rows += batch.num_rows
                    if rows >= _ROWS or sum(sizes.values()) > most:
                        break
        return {leaves: (size, rows) for leaves, size in sizes.items() if rows}


def _is_compact(chunk: Any) -> bool:
    return chunk.physical_type == "BYTE_ARRAY" and not _COMPACT.isdisjoint(chunk.encodings)
