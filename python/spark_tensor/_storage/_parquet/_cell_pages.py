"""Reads Parquet pages of cells that all have one header, which need no decoding.

In a PLAIN page with no nulls, such cells lie at even steps. Whatever is otherwise, damage too, is
left to PyArrow, which reads it or says what is wrong.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from spark_tensor._block import _blocks
from spark_tensor._block._blocks import BlockArray
from spark_tensor._block._checksums import crc32, crc32_combine
from spark_tensor._storage import _mapped_columns
from spark_tensor._storage._files import _retries
from spark_tensor._storage._parquet import _thrift
from spark_tensor._storage._parquet._footer_parser import RowGroup
from spark_tensor._storage._parquet._footers import TableFile
from spark_tensor._storage._parquet._matching import FileColumn
from spark_tensor._tensor import _cells
from spark_tensor._tensor._arrays import Array

LEAST_BYTES = 256 << 10
"""PyArrow reads a smaller column as fast, along with others."""
# A smaller row is copied faster than its place is looked up in each epoch.
_LEAST_MAPPED_ROW = 128
_CODECS = {"UNCOMPRESSED": None, "SNAPPY": "snappy", "ZSTD": "zstd"}
_DATA_PAGE, _DATA_PAGE_V2, _PLAIN, _RLE = 0, 3, 0, 3
# The ids of the fields of a PageHeader, and of the two kinds of header inside it.
_TYPE, _SIZE, _STORED_SIZE, _CRC, _V1, _V2 = 1, 2, 3, 4, 5, 8
_COUNT, _V1_ENCODING, _V1_LEVELS_ENCODING = 1, 2, 3
_V2_ENCODING, _V2_DEFINITION_BYTES, _V2_REPETITION_BYTES, _V2_IS_COMPRESSED = 4, 5, 6, 7
# Each value comes after its length, and so do a page's levels.
_LENGTH = 4
# Only statistics make a page's header longer.
_HEADER_BYTES = 256
_IRREGULAR = (*_thrift.DAMAGE, KeyError, TypeError, OSError, pa.ArrowException)

_Read: TypeAlias = Callable[[int, int], bytes | memoryview]
"""Gives so many bytes from a place in a file."""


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


class _Page(NamedTuple):
    cells: Array
    """The bytes as [rows, width], each with its length and header."""
    first: Array
    """The chunk's first tensor, whose dtype and shape all have."""
    end: int
    """Where it ends in the file."""
    size: int
    """Its bytes in the file, without its header."""
    checksum: int | None
    """The CRC-32 of those, if the file has one."""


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
        for cells, first, *_ in _pages(file.read_at, chunk):
            if not row:
                out = np.empty((chunk.rows, first.nbytes), np.uint8)
            out[row : row + len(cells)] = cells[:, -first.nbytes :]
            row += len(cells)
    except _IRREGULAR:
        return None
    return out.view(first.dtype).reshape(chunk.rows, *first.shape)


def mapped(file: pa.Buffer, chunk: Chunk) -> BlockArray | None:
    """Finds the tensors of a mappable chunk in its file. Returns None if they are not all alike."""
    contents, pages = memoryview(file).cast("B"), []
    checksum, start = 0, chunk.start
    try:
        for page in _pages(lambda size, at: contents[at : at + size], chunk):
            pages.append((page.end - chunk.start, len(page.cells)))
            # The region's checksum follows from its pages', so their bytes are read only once.
            if page.checksum is None:
                checksum = crc32(contents[start : page.end], checksum)
            else:
                checksum = crc32(contents[start : page.end - page.size], checksum)
                checksum = crc32_combine(checksum, page.checksum, page.size)
            start = page.end
    except _IRREGULAR:
        return None
    (ends, counts), width = np.array(pages).T, page.cells.shape[1]
    # A page's last tensor ends with the page, and the others lie at even steps before it.
    origins = ends - page.first.nbytes - (counts.cumsum() - 1) * width
    places = origins.astype(np.int32).repeat(counts)
    places += np.arange(0, chunk.rows * width, width, dtype=np.int32)
    region = range(chunk.start, chunk.start + chunk.size)
    return _mapped_columns.column(region, checksum, places, page.first)


def _pages(read: _Read, chunk: Chunk) -> Iterator[_Page]:
    """Yields pages that have been checked, or raises one of `_IRREGULAR`."""
    at, end, rows, prefix = chunk.start, chunk.start + chunk.size, 0, b""
    while at < end:
        _retries.check_stop()
        header, length = _header(read, at, end)
        at += length
        _require(0 < header[_STORED_SIZE] <= end - at and header[_SIZE] <= chunk.uncompressed_size)
        body = read(header[_STORED_SIZE], at)
        at += header[_STORED_SIZE]
        _require(len(body) == header[_STORED_SIZE])
        checksum = header[_CRC] & 0xFFFFFFFF if _CRC in header else None
        _require(checksum is None or crc32(body) == checksum)
        count, values = _values(header, body, chunk)
        cells = values.reshape(count, -1)
        if not prefix:
            first = _cells.decode(cells[0, _LENGTH:].tobytes())
            _require(0 < first.nbytes <= min(_blocks.WIDEST, chunk.uncompressed_size // chunk.rows))
            prefix, width = cells[0, : -first.nbytes].tobytes(), cells.shape[1]
            _require(int.from_bytes(prefix[:_LENGTH], "little") == width - _LENGTH)
        # The count includes nulls, which have no bytes. So if this holds, there is none.
        _require(cells.shape[1] == width and _cells.all_start_with(cells, prefix))
        rows += count
        _require(rows <= chunk.rows)
        yield _Page(cells, first, at, len(body), checksum)
    _require(rows == chunk.rows)


def _header(read: _Read, at: int, end: int) -> tuple[dict[int, Any], int]:
    """Returns the numbers in a PageHeader, and its length."""
    size = _HEADER_BYTES
    while True:
        reader = _thrift.Reader(bytes(read(min(size, end - at), at)))
        try:
            return reader.numbers(), reader.at
        except IndexError:
            _require(size < end - at)
            size *= 64


def _values(header: dict[int, Any], body: bytes | memoryview, chunk: Chunk) -> tuple[int, Array]:
    """Returns a page's number of values, and their bytes."""
    if header[_TYPE] == _DATA_PAGE:
        own = header[_V1]
        encoding = own[_V1_ENCODING]
        values = _decompressed(np.frombuffer(body, np.uint8), header[_SIZE], chunk.codec)
        if chunk.is_optional:
            _require(own[_V1_LEVELS_ENCODING] == _RLE)
            values = values[_LENGTH + int.from_bytes(values[:_LENGTH].data, "little") :]
    else:
        _require(header[_TYPE] == _DATA_PAGE_V2)
        own = header[_V2]
        encoding, levels = own[_V2_ENCODING], own[_V2_DEFINITION_BYTES] + own[_V2_REPETITION_BYTES]
        codec = chunk.codec if own.get(_V2_IS_COMPRESSED, True) else None
        values = _decompressed(
            np.frombuffer(body, np.uint8, -1, levels), header[_SIZE] - levels, codec
        )
    _require(encoding == _PLAIN and own[_COUNT] > 0)
    return own[_COUNT], values


def _decompressed(stored: Array, size: int, codec: str | None) -> Array:
    if codec is not None:
        return np.frombuffer(pa.decompress(pa.py_buffer(stored), size, codec), np.uint8)
    _require(len(stored) == size)
    return stored


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError
