"""Parses the footers of a table's files, which are mostly alike.

PyArrow spends most of its time with a small footer on the schema. So it parses only the first of
each kind whole. The others' row groups are cut out, and it parses those of many files as one footer.
"""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from spark_tensor._storage._parquet import _file_schema, _footer_schema, _thrift
from spark_tensor._storage._parquet._file_schema import FileSchema
from spark_tensor._storage._parquet._footer_schema import FooterSchema

# In FileMetaData, the number of rows and the row groups follow the schema. Then come the notes, if
# there are any, and the writer's name. These are the headers of those fields.
_ROWS, _NEXT_LIST, _NEXT_TEXT, _WRITER = b"\x16", b"\x19", b"\x18", b"\x28"


class RowGroup(NamedTuple):
    number: int
    rows: int
    leaf_bytes: list[int]
    """What each leaf counts for in a window. Stored states depend on it, here and in Java."""


class Footer:
    """One file's footer, which is parsed whole only once that is needed."""

    __slots__ = ("_metadata", "_rest", "_written", "num_rows")

    def __init__(self, written: FooterSchema, rest: bytes) -> None:
        """`rest` is what follows the schema."""
        self._written, self._rest = written, rest
        self._metadata: pq.FileMetaData | None = None
        self.num_rows = 0

    def metadata(self) -> pq.FileMetaData:
        if self._metadata is None:
            self._metadata = _footer_schema.metadata(self._written.readable + self._rest)
        return self._metadata

    def opened(self, source: Any, **options: Any) -> pq.ParquetFile:
        return pq.ParquetFile(
            source,
            metadata=self.metadata(),
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
            **options,
        )


class Parsed(NamedTuple):
    footer: Footer
    schema: FileSchema
    length: int
    """The bytes of the footer, without any signature after it."""
    cut: tuple[int, memoryview] | None = None
    """The number of its row groups and their bytes, unless it has been parsed whole."""


class _Ending(NamedTuple):
    """What followed the row groups in a footer that was parsed whole."""

    start: bytes
    """The notes up to the first value, by which they are found in other footers."""
    notes: bytes
    rest: bytes
    schema: FileSchema


class FooterParser:
    """Threads may share one."""

    def __init__(self) -> None:
        self._written: dict[bytes, FooterSchema] = {}
        self._lengths: frozenset[int] = frozenset()
        self._endings: dict[bytes, tuple[_Ending, ...]] = {}
        self._schemas: dict[tuple[Any, ...], FileSchema] = {}

    def parse(self, raw: bytes) -> Parsed | None:
        """Returns None if the footer has no schema."""
        if (written := self._schema_at_start(raw)) is None:
            return None
        rest = raw[len(written.written) :]
        footer = Footer(written, rest)
        for ending in self._endings.get(written.written, ()):
            try:
                if found := self._cut(written, rest, ending):
                    schema, footer.num_rows, cut = found
                    return Parsed(footer, schema, len(raw), cut)
            except _thrift.DAMAGE:
                break
        metadata = footer.metadata()
        footer.num_rows, key = metadata.num_rows, _key(written, metadata.metadata or {})
        if key not in self._schemas:
            self._schemas.setdefault(key, FileSchema(written, footer.opened(pa.py_buffer(b""))))
        length = metadata.serialized_size + len(written.written) - len(written.readable)
        if length == len(raw) and (own := _ending(rest, metadata, self._schemas[key])):
            # A few are enough for the writers of one table, and every file may try each.
            others = self._endings.get(written.written, ())
            self._endings[written.written] = own, *others[:3]
        return Parsed(footer, self._schemas[key], length)

    def _schema_at_start(self, raw: bytes) -> FooterSchema | None:
        for length in self._lengths:
            if (known := self._written.get(raw[:length])) is not None:
                return known
        if (found := _footer_schema.parse(raw)) is not None:
            self._written[found.written] = found
            self._lengths |= {len(found.written)}
        return found

    def _cut(
        self, written: FooterSchema, rest: bytes, ending: _Ending
    ) -> tuple[FileSchema, int, tuple[int, memoryview]] | None:
        """Returns a footer's schema, rows and row groups, if it ends much as an earlier one did."""
        if not rest.startswith(_ROWS) or not rest.endswith(ending.rest):
            return None
        stop = len(rest) - len(ending.rest)
        if rest.endswith(ending.notes, 0, stop):
            schema, stop = ending.schema, stop - len(ending.notes)
        else:
            notes, start, end = _notes(rest, ending.start)
            if end != stop or (known := self._schemas.get(_key(written, notes))) is None:
                return None
            schema, stop = known, start
        reader = _thrift.Reader(rest, 1)
        rows = reader.integer()
        if not rest.startswith(_NEXT_LIST, reader.at):
            return None
        reader.at += 1
        count, _ = reader.list_header()
        return schema, rows, (count, memoryview(rest)[reader.at : stop])


def _key(written: FooterSchema, notes: dict[bytes, bytes]) -> tuple[Any, ...]:
    return written.written, _file_schema.notes_key(notes)


def _ending(rest: bytes, metadata: pq.FileMetaData, schema: FileSchema) -> _Ending | None:
    """Returns None for a footer that is laid out in an unusual way."""
    if not metadata.metadata:
        at = rest.rfind(_WRITER + _text(metadata.created_by.encode()))
        return _Ending(b"", b"", rest[at:], schema) if at >= 0 else None
    written = metadata.metadata
    count = len(written)
    header = bytes([count << 4 | 12]) if count < 15 else _thrift.list_of_structs(count)
    # PyArrow does not tell which note is the first.
    for start in (_NEXT_LIST + header + _NEXT_TEXT + _text(key) for key in written):
        with contextlib.suppress(*_thrift.DAMAGE):
            notes, at, end = _notes(rest, start)
            if notes == written:
                return _Ending(start, rest[at:end], rest[end:], schema)
    return None


def _text(value: bytes) -> bytes:
    return _thrift.varint(len(value)) + value


def _notes(rest: bytes, start: bytes) -> tuple[dict[bytes, bytes], int, int]:
    """Returns the notes that begin so, and where they begin and end. Both are -1 if none do."""
    if (at := rest.rfind(start)) < 0:
        return {}, -1, -1
    reader, notes = _thrift.Reader(rest, at + 1), dict[bytes, bytes]()
    for _ in range(reader.list_header()[0]):
        pair = {number: reader.binary() for number, _ in reader.headers()}
        notes.setdefault(pair.get(1, b""), pair.get(2, b""))
    return notes, at, reader.at


def row_groups(parsed: Parsed) -> list[RowGroup]:
    """Returns those that have rows."""
    metadata = parsed.footer.metadata()
    return _measured(metadata, range(metadata.num_row_groups), parsed.schema)


def row_groups_together(files: Sequence[Parsed]) -> list[list[RowGroup]] | None:
    """Takes footers of one schema that were cut. Returns None if one is not as it seemed."""
    cuts, schema = [each.cut for each in files if each.cut], files[0].schema
    ends = [0, *itertools.accumulate(count for count, _ in cuts)]
    start = schema.readable + _ROWS + b"\x00" + _NEXT_LIST + _thrift.list_of_structs(ends[-1])
    joined = b"".join([start, *(groups for _, groups in cuts), b"\x00"])
    try:
        metadata = _footer_schema.metadata(joined)
        found = [_measured(metadata, range(*pair), schema) for pair in itertools.pairwise(ends)]
    except (OSError, IndexError, pa.ArrowException):
        return None
    rows = [sum(group.rows for group in groups) for groups in found]
    is_whole = metadata.serialized_size == len(joined)
    return found if is_whole and rows == [each.footer.num_rows for each in files] else None


def _measured(metadata: pq.FileMetaData, numbers: range, schema: FileSchema) -> list[RowGroup]:
    found = []
    for number, group in enumerate(map(metadata.row_group, numbers)):
        if rows := group.num_rows:
            sizes = [rows * width for width in schema.widths]
            for leaf in schema.varying:
                chunk = group.column(leaf)
                sizes[leaf] = (
                    chunk.num_values * schema.widths[leaf] or chunk.total_uncompressed_size
                )
            found.append(RowGroup(number, rows, sizes))
    return found
