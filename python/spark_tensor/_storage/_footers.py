"""Reads the footers of Parquet files."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from spark_tensor._storage import _file_schema, _footer_schema, _retries
from spark_tensor._storage._cache import crc32
from spark_tensor._storage._file_schema import FileSchema
from spark_tensor._storage._folders import File, Folder
from spark_tensor._storage._footer_schema import FooterSchema
from spark_tensor._tensor._errors import TensorError

if TYPE_CHECKING:
    from pyroaring import BitMap64

_SAMPLE_BYTES = 16 << 10
_FIRST_READ = 64 << 10


class RowGroup(NamedTuple):
    number: int
    rows: int
    leaf_bytes: list[int]
    """What each leaf counts for in a window. Stored states depend on it, here and in Java."""


class TableFile(NamedTuple):
    """One file of a table."""

    file: File
    footer: pq.FileMetaData
    schema: FileSchema
    """One object for all files that were read together and have the same columns."""
    groups: list[RowGroup]
    """Those that have rows."""
    checksum: int
    """A checksum of its footer and some values, which is the same for a copy of the file."""
    values: Mapping[str, pa.Scalar] = {}
    """Its value in each partition column, by the `name` of the column's `Source`."""
    deleted: "BitMap64 | None" = None
    """The numbers of its rows that the table has deleted, counted from the start of the file."""

    def parsed(self, source: Any, **options: Any) -> pq.ParquetFile:
        return _parsed(source, self.footer, **options)


def read(folder: Folder, files: Sequence[File], with_heads: bool) -> list[TableFile]:
    """`with_heads` starts each checksum with the first values, which cost another request."""
    parser = _Parser()

    def part(file: File) -> TableFile:
        with folder.naming(file.name), folder.open(file) as source:
            head = source.read_buffer(_SAMPLE_BYTES) if with_heads else pa.py_buffer(b"")
            tail = _tail(source, file.size)
            footer, schema, length = parser.parse(tail)
            checksum = crc32(pa.py_buffer(tail[-length - _SAMPLE_BYTES :]), crc32(head))
            return TableFile(file, footer, schema, _row_groups(footer, schema), checksum)

    return _retries.in_parallel(part, files)


def _tail(source: Any, size: int) -> bytes:
    """Returns the footer and the values before it, which one request usually brings."""
    start = source.seek(max(0, size - _FIRST_READ))
    tail = bytes(source.read_buffer(size - start))
    if tail.endswith(b"PARE"):
        raise TensorError("It is encrypted. Read it with Spark, and write a snapshot.")
    needed = max(0, size - _footer_length(tail) - _SAMPLE_BYTES)
    if needed < start:
        source.seek(needed)
        tail = bytes(source.read_buffer(start - needed)) + tail
    return tail


def _footer_length(tail: bytes) -> int:
    return int.from_bytes(tail[-8:-4], "little") if tail.endswith(b"PAR1") else 0


class _Parser:
    """Parses footers, and each distinct schema in them once. Threads may share it."""

    def __init__(self) -> None:
        self._written: dict[bytes, FooterSchema] = {}
        self._lengths: frozenset[int] = frozenset()
        self._schemas: dict[tuple[Any, ...], FileSchema] = {}

    def parse(self, tail: bytes) -> tuple[pq.FileMetaData, FileSchema, int]:
        """Takes the end of a file. Returns its footer, its schema and the footer's length."""
        raw = tail[-8 - _footer_length(tail) : -8]
        written = self._schema_at_start(raw) if len(raw) == _footer_length(tail) else None
        if written is None:
            pq.read_metadata(pa.BufferReader(tail))  # It says best what is wrong.
            raise TensorError("Its footer is damaged. Copy or write it again.")
        footer = _footer_schema.metadata(written.readable + raw[len(written.written) :])
        key = written.written, _file_schema.notes_key(footer.metadata or {})
        if key not in self._schemas:
            self._schemas.setdefault(key, FileSchema(written, _parsed(pa.py_buffer(b""), footer)))
        length = footer.serialized_size + len(written.written) - len(written.readable)
        return footer, self._schemas[key], length

    def _schema_at_start(self, footer: bytes) -> FooterSchema | None:
        for length in self._lengths:
            if (known := self._written.get(footer[:length])) is not None:
                return known
        if (found := _footer_schema.parse(footer)) is not None:
            self._written[found.written] = found
            self._lengths |= {len(found.written)}
        return found


def _parsed(source: Any, footer: pq.FileMetaData, **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(
        source,
        metadata=footer,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        **options,
    )


def _row_groups(footer: pq.FileMetaData, schema: FileSchema) -> list[RowGroup]:
    found = []
    for number in range(footer.num_row_groups):
        group = footer.row_group(number)
        if group.num_rows:
            chunks = zip(map(group.column, range(len(schema.widths))), schema.widths, strict=True)
            sizes = [c.num_values * width or c.total_uncompressed_size for c, width in chunks]
            found.append(RowGroup(number, group.num_rows, sizes))
    return found
