"""Reads Parquet pages of cells that all have one header, which need no decoding.

In a PLAIN page with no nulls, such cells lie at even steps. Whatever is otherwise, damage too, is
left to PyArrow, which reads it or says what is wrong.
"""

import itertools
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_tensor._block import _blocks
from spark_tensor._block._blocks import BlockArray
from spark_tensor._block._checksums import crc32, crc32_combine
from spark_tensor._storage import _mapped_columns
from spark_tensor._storage._parquet import _page_headers, _thrift
from spark_tensor._storage._parquet._footer_parser import RowGroup
from spark_tensor._storage._parquet._footers import TableFile
from spark_tensor._storage._parquet._matching import FileColumn
from spark_tensor._storage._parquet._page_headers import SIZE, TYPE, V1, V2, Page
from spark_tensor._tensor import _cells
from spark_tensor._tensor._arrays import Array

LEAST_BYTES = 256 << 10
"""PyArrow reads a smaller column as fast, along with others."""
# A smaller row is copied faster than its place is looked up in each epoch.
_LEAST_MAPPED_ROW = 128
# So many bytes are still in the processor's cache after their checksum.
_STRETCH = 8 << 20
_CODECS = {"UNCOMPRESSED": None, "SNAPPY": "snappy", "ZSTD": "zstd"}
_DATA_PAGE, _DATA_PAGE_V2, _PLAIN, _RLE = 0, 3, 0, 3
# The ids of the fields of the two kinds of header inside a PageHeader.
_COUNT, _V1_ENCODING, _V1_LEVELS_ENCODING = 1, 2, 3
_V2_ENCODING, _V2_DEFINITION_BYTES, _V2_REPETITION_BYTES, _V2_IS_COMPRESSED = 4, 5, 6, 7
# Each value comes after its length, and so do a page's levels.
_LENGTH = 4
_IRREGULAR = (*_thrift.DAMAGE, KeyError, TypeError, OSError, pa.ArrowException)


class Chunk(NamedTuple):
    """One column of a row group."""

    start: int
    size: int
    uncompressed_size: int
    rows: int
    codec: str | None
    is_optional: bool

    @property
    def is_mappable(self) -> bool:
        return self.codec is None and _LEAST_MAPPED_ROW * self.rows <= self.size < 2**31


def chunk_of(part: TableFile, group: RowGroup, column: FileColumn) -> Chunk | None:
    """Returns None unless the footer allows that the column is such cells."""
    spec = column.decoder.field.spec
    if spec is None or spec.kind != "fixed" or column.decoder.type != pa.large_binary():
        return None
    if group.leaf_bytes[column.leaves[0]] < LEAST_BYTES:
        return None
    metadata = part.footer.metadata()
    leaf = metadata.schema.column(column.leaves[0])
    stored = metadata.row_group(group.number).column(column.leaves[0])
    if (
        column.field.type not in (pa.binary(), pa.large_binary())
        or stored.has_dictionary_page
        or stored.compression not in _CODECS
        or stored.num_values != group.rows
        or not 0 < stored.total_compressed_size <= part.file.size - stored.data_page_offset
    ):
        return None
    return Chunk(
        stored.data_page_offset,
        stored.total_compressed_size,
        stored.total_uncompressed_size,
        group.rows,
        _CODECS[stored.compression],
        leaf.max_definition_level > 0,
    )


def stacked(file: pa.NativeFile, chunk: Chunk) -> Array | None:
    """Returns the tensors as [rows, …], or None if they are not all alike."""
    out, row = np.empty((0, 0), np.uint8), 0
    try:
        for page in _page_headers.pages(file.read_at, chunk.start, chunk.start + chunk.size):
            body = file.read_at(page.end - page.start, page.start)
            _require(len(body) == page.end - page.start)
            _require(page.checksum is None or page.checksum == crc32(body))
            cells = _cells_of(page.header, body, chunk)
            if not row:
                first, prefix = _first(cells[0], chunk)
                out = np.empty((chunk.rows, first.nbytes), np.uint8)
            _require(cells.shape[1] == len(prefix) + first.nbytes)
            _require(row + len(cells) <= chunk.rows and _cells.all_start_with(cells, prefix))
            out[row : row + len(cells)] = cells[:, len(prefix) :]
            row += len(cells)
        _require(row == chunk.rows)
    except _IRREGULAR:
        return None
    return out.view(first.dtype).reshape(chunk.rows, *first.shape)


def mapped(file: pa.Buffer, chunk: Chunk) -> BlockArray | None:
    """Finds the tensors of a mappable chunk in its file. Returns None if they are not all alike.

    Each pass over the bytes takes a stretch of many pages. With a few calls for each page, threads
    would spend more time on handing over the GIL than on those.
    """
    region = _MappedChunk(memoryview(file).cast("B")[chunk.start : chunk.start + chunk.size])
    pages = _page_headers.pages(region.read, 0, chunk.size)
    walked: list[Page] = []
    found: list[tuple[int, int]] = []
    try:
        for _, grouped in itertools.groupby(pages, lambda page: page.end // _STRETCH):
            stretch = list(grouped)
            walked += stretch
            if not found:
                header, _, start, end = stretch[0]
                cell = _cells_of(header, region.contents[start:end], chunk)[0]
                (first, prefix), width = _first(cell, chunk), len(cell)
            found += _checked_cells(region.contents, stretch, chunk, prefix, width)
        starts, counts = np.array(found).T
        _require(counts.sum() == chunk.rows and region.is_as_stated(walked))
    except _IRREGULAR:
        return None
    firsts = counts.cumsum() - counts
    places = (starts + len(prefix) - firsts * width).astype(np.int32).repeat(counts)
    places += np.arange(0, chunk.rows * width, width, dtype=np.int32)
    whole = range(chunk.start, chunk.start + chunk.size)
    layout = _blocks.Pages(width, firsts.tolist())
    return _mapped_columns.column(whole, region.checksum, layout, places, first)


class _MappedChunk:
    """Checks all pages of a chunk at once, by comparing two CRC-32s of the whole.

    `checksum` is computed from the bytes. The *stated* one follows from the checksums in the pages'
    headers, and takes only what those do not cover from the bytes.
    """

    def __init__(self, contents: memoryview) -> None:
        self.contents = contents
        self.checksum = self._summed = 0

    def read(self, size: int, at: int) -> memoryview:
        """The checksum runs ahead, so that page faults and waits for a disk are without the GIL."""
        if at + size > self._summed:
            start, self._summed = self._summed, ((at + size) // _STRETCH + 1) * _STRETCH
            self.checksum = crc32(self.contents[start : self._summed], self.checksum)
        return self.contents[at : at + size]

    def is_as_stated(self, pages: list[Page]) -> bool:
        """Takes all its pages, and completes `checksum`."""
        self.read(0, len(self.contents))
        if all(page.checksum is None for page in pages):
            return True
        stated = at = 0
        for _, own, start, end in pages:
            stated = crc32(self.contents[at : end if own is None else start], stated)
            stated, at = stated if own is None else crc32_combine(stated, own, end - start), end
        return self.checksum == stated


def _checked_cells(
    contents: memoryview, pages: list[Page], chunk: Chunk, prefix: bytes, width: int
) -> list[tuple[int, int]]:
    """Returns where each page's first cell starts, and its count. Its last ends with the page."""
    found, by_count = [], defaultdict(list)
    last, levels, count = None, b"", 0
    for header, _, start, end in pages:
        if header is not last or contents[start : start + len(levels)] != levels:
            count, own_width = _cells_of(header, contents[start:end], chunk).shape
            _require(own_width == width)
            last, levels = header, bytes(contents[start : end - count * width])
        found.append((end - count * width, count))
        by_count[count].append(end - count * width)
    for count, starts in by_count.items():
        shape = len(contents) - count * width + 1, count
        anywhere: Array = np.ndarray(shape, f"V{len(prefix)}", contents, strides=(1, width))
        _require(anywhere[starts].tobytes() == prefix * (count * len(starts)))
    return found


def _first(cell: Array, chunk: Chunk) -> tuple[Array, bytes]:
    """Returns a chunk's first tensor, and the length and header that must start each of its cells.

    A page's count includes nulls, which have no bytes. So where all cells start so, there is none.
    """
    first = _cells.decode(cell[_LENGTH:].tobytes())
    _require(0 < first.nbytes <= min(_blocks.WIDEST, chunk.uncompressed_size // chunk.rows))
    prefix = cell[: -first.nbytes].tobytes()
    _require(int.from_bytes(prefix[:_LENGTH], "little") == len(cell) - _LENGTH)
    return first, prefix


def _cells_of(header: dict[int, Any], body: bytes | memoryview, chunk: Chunk) -> Array:
    """Returns a page's values as [rows, width], each with its length and header."""
    _require(header[SIZE] <= chunk.uncompressed_size)
    if header[TYPE] == _DATA_PAGE:
        own = header[V1]
        encoding = own[_V1_ENCODING]
        values = _decompressed(np.frombuffer(body, np.uint8), header[SIZE], chunk.codec)
        if chunk.is_optional:
            _require(own[_V1_LEVELS_ENCODING] == _RLE)
            values = values[_LENGTH + int.from_bytes(values[:_LENGTH].data, "little") :]
    else:
        _require(header[TYPE] == _DATA_PAGE_V2)
        own = header[V2]
        encoding, levels = own[_V2_ENCODING], own[_V2_DEFINITION_BYTES] + own[_V2_REPETITION_BYTES]
        codec = chunk.codec if own.get(_V2_IS_COMPRESSED, True) else None
        values = _decompressed(
            np.frombuffer(body, np.uint8, -1, levels), header[SIZE] - levels, codec
        )
    _require(encoding == _PLAIN and own[_COUNT] > 0)
    return values.reshape(own[_COUNT], -1)


def _decompressed(stored: Array, size: int, codec: str | None) -> Array:
    if codec is not None:
        return np.frombuffer(pa.decompress(pa.py_buffer(stored), size, codec), np.uint8)
    _require(len(stored) == size)
    return stored


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError
