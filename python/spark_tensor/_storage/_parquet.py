"""Parquet files, of which each row group is a block."""

import contextlib
import functools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_tensor._block import _blocks
from spark_tensor._storage import (
    _block_index,
    _calendar,
    _convert,
    _retries,
    _row_sets,
    _statistics,
)
from spark_tensor._storage._cache import Fetched, with_checksum
from spark_tensor._storage._convert import ColumnDecoder
from spark_tensor._storage._folders import Folder
from spark_tensor._storage._footers import TableFile
from spark_tensor._storage._row_filter import Facts
from spark_tensor._tensor import _columns
from spark_tensor._tensor._errors import TensorError, in_column

if TYPE_CHECKING:
    from pyroaring import BitMap

_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8, "INT96": 8}
# Text in these encodings may take far more once it is decoded, and a footer does not say how much.
_COMPACT = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}
PIECE_BYTES = 16 << 20
"""About so much is decoded at once."""
_SAMPLE_ROWS, _SAMPLE_STEP = 4096, 64


class _FileColumn(NamedTuple):
    """A column that is read, in one file."""

    decoder: ColumnDecoder
    name: str
    leaves: list[int]
    is_legacy: bool


class _RowGroup(NamedTuple):
    part: TableFile
    number: int


class RowGroups(_block_index.BlockIndex):
    def __init__(
        self,
        folder: Folder,
        parts: list[TableFile],
        decoders: list[ColumnDecoder],
        stored: Mapping[str, str],
    ) -> None:
        """`stored` has each column's name in the files. A file that lacks one has nulls in it."""
        self.folder, self._decoders, self._stored = folder, decoders, stored
        self.fields = [each.field for each in decoders]
        self.types = [each.type for each in decoders]
        columns = [(each.field, stored[each.field.name], each.type) for each in decoders]
        self._columns = _block_index.digest(str(columns).encode())
        numbers = [
            [n for n in range(part.footer.num_row_groups) if part.footer.row_group(n).num_rows]
            for part in parts
        ]
        self._groups = [_RowGroup(p, n) for p, own in zip(parts, numbers, strict=True) for n in own]
        self._samples: dict[object, dict[str, tuple[int, int]]] = {}
        self._row_bytes = self._sampled_row_bytes()
        counts = []
        for part, own in zip(parts, numbers, strict=True):
            held, widths = self._held(part), _widths(part)
            constant = sum(pa.repeat(value, 1).nbytes for value in part.values.values())
            for group in map(part.footer.row_group, own):
                rows, leaves = group.num_rows, _leaf_bytes(group, widths)
                framing = 1024 + (512 + 8 * rows) * len(decoders) + constant * rows
                decoded = sum(self._decoded_bytes(column, rows, leaves) for column in held)
                counts.append((rows, 1 + sum(leaves), framing + decoded))
        self.rows, self.sizes, self.footprints = np.array(counts, np.int64).reshape(-1, 3).T
        self.kept = dict(self._undeleted())

    def _undeleted(self) -> "Iterator[tuple[int, BitMap]]":
        """Cuts each file's deleted rows by its row groups."""
        last, first = None, 0
        for index, (part, _) in enumerate(self._groups):
            if part.deleted:
                if part is not last and part.deleted.max() >= part.footer.num_rows:
                    raise TensorError(
                        f"{part.file.name} in {self.folder.where} has {part.footer.num_rows} rows, "
                        f"and the table deletes its row {part.deleted.max()}. Copy the table again."
                    )
                first, last = first if part is last else 0, part
                kept = _row_sets.without(part.deleted, first, int(self.rows[index]))
                first += int(self.rows[index])
                if kept is not None:
                    yield index, kept

    def _held(self, part: TableFile) -> list[_FileColumn]:
        """Returns the columns that are read from a file. A partition's value comes before the file's."""
        leaves = _leaves(part)
        # Delta's names match a file's in any case.
        spelt = {name.lower(): name for name in leaves}
        notes, schema, held = part.footer.metadata or {}, part.footer.schema, []
        for own in self._decoders:
            wanted = self._stored[own.field.name]
            name = wanted if wanted in leaves else spelt.get(wanted.lower())
            if name is not None and wanted not in part.values:
                legacy = any(_calendar.is_legacy(notes, schema.column(i)) for i in leaves[name])
                held.append(_FileColumn(own, name, leaves[name], legacy))
        return held

    def _decoded_bytes(self, column: _FileColumn, rows: int, leaves: list[int]) -> int:
        if (row := _fixed_row_bytes(column.decoder)) is not None:
            return rows * row
        sampled = rows * self._row_bytes.get(column.decoder.field.name, 0)
        return max(sum(leaves[i] for i in column.leaves), math.ceil(sampled))

    def _sampled_row_bytes(self) -> dict[str, float]:
        """Measures a decoded row of each column of compact text, in the first, middle and last groups."""
        totals: dict[str, tuple[int, int]] = {}
        for sample in _retries.in_parallel(self._sample_read, self._sampled_groups()):
            for name, (size, rows) in sample.items():
                before = totals.get(name, (0, 0))
                totals[name] = before[0] + size, before[1] + rows
        return {name: size / rows for name, (size, rows) in totals.items()}

    def _sampled_groups(self) -> list[_RowGroup]:
        count = len(self._groups)
        return [self._groups[i] for i in sorted({0, count // 2, count - 1})] if count else []

    def _sample_read(self, group: _RowGroup) -> dict[str, tuple[int, int]]:
        varying = [
            each for each in self._held(group.part) if _fixed_row_bytes(each.decoder) is None
        ]
        found = self._sample(group, {each.name: each.leaves for each in varying})
        return {each.decoder.field.name: found[each.name] for each in varying if each.name in found}

    @functools.cached_property
    def text_scale(self) -> int:
        def sizes(group: _RowGroup) -> tuple[int, float]:
            metadata, columns = group.part.footer.row_group(group.number), _leaves(group.part)
            leaves = _leaf_bytes(metadata, _widths(group.part))
            growth = [
                max(0, size / rows * metadata.num_rows - sum(leaves[i] for i in columns[name]))
                for name, (size, rows) in self._sample(group, columns).items()
            ]
            return 1 + sum(leaves), sum(growth)

        stored, growth = np.sum([(1, 0), *_retries.in_parallel(sizes, self._sampled_groups())], 0)
        return 1 << int(1 + growth / stored).bit_length() - 1

    def _sample(
        self, group: _RowGroup, leaves: Mapping[str, list[int]]
    ) -> dict[str, tuple[int, int]]:
        """Returns the decoded bytes of the first rows of each column of compact text, and their number."""
        chunks = group.part.footer.row_group(group.number).column
        names = [name for name, own in leaves.items() if any(_is_compact(chunks(i)) for i in own)]
        # Opening samples the columns that are read, and `text_scale` all: usually the same ones.
        key = group.part.file.name, group.number, frozenset(names)
        if not names or key in self._samples:
            return self._samples.get(key, {})
        stored = sum(chunks(i).total_compressed_size for name in names for i in leaves[name])
        sizes, rows = dict.fromkeys(names, 0), 0
        with self.folder.naming(group.part.file.name), self.folder.open(group.part.file) as source:
            at_once = self.folder.is_remote and stored <= PIECE_BYTES
            file = group.part.parsed(source, pre_buffer=at_once, buffer_size=1 << 20)
            # Damage is reported when the block is read, with the block's name.
            with contextlib.suppress(OSError, pa.ArrowException):
                for batch in file.iter_batches(_SAMPLE_STEP, [group.number], names, False):
                    for field, array in zip(batch.schema, batch.columns, strict=True):
                        if field.name in sizes:
                            sizes[field.name] += _convert.without_encodings(array).nbytes
                    rows += batch.num_rows
                    if rows >= _SAMPLE_ROWS or sum(sizes.values()) > PIECE_BYTES:
                        break
        self._samples[key] = {name: (size, rows) for name, size in sizes.items() if rows}
        return self._samples[key]

    def name(self, index: int) -> str:
        part, number = self._groups[index]
        return f"Row group {number} of {part.file.name}"

    def fingerprint(self, index: int) -> str:
        part, number = self._groups[index]
        return f"{part.checksum} {number}"

    def facts(self, index: int) -> Facts:
        part, number = self._groups[index]
        held = {column.decoder.field.name: column for column in self._held(part)}
        facts = {}
        for own in self._decoders:
            name, column = own.field.name, held.get(own.field.name)
            if own.field.spec is not None or pa.types.is_nested(own.type):
                continue
            if column is None:
                facts[name] = part.values.get(self._stored[name], pa.scalar(None)).cast(own.type)
            elif not column.is_legacy:
                chunk = part.footer.row_group(number).column(column.leaves[0])
                facts[name] = _statistics.of_chunk(chunk, own.type)
        return {name: fact for name, fact in facts.items() if fact is not None}

    def key(self, index: int) -> str:
        part, number = self._groups[index]
        file = f"{self.folder.origin} {part.file} {part.checksum}"
        return f"{file} {number} {self._columns} {part.values}"

    def fetch(self, index: int) -> Fetched:
        part, rows = self._groups[index].part, int(self.rows[index])
        with self.folder.open(part.file) as source:
            decoded = dict(self._decode(self._groups[index], source))
        self.folder.require_unchanged(part.file)
        columns = {}
        for own in self._decoders:
            name = own.field.name
            value = part.values.get(self._stored[name])
            columns[name] = decoded.get(name) or _convert.constant(own, value, rows)
            if len(columns[name][0]) != rows:
                raise TensorError(
                    f'Column "{name}" has {len(columns[name][0])} rows, and the footer says {rows}. '
                    "Write the file again."
                )
        return with_checksum(_blocks.to_parts(columns))

    def _decode(self, group: _RowGroup, source: Any) -> Iterator[tuple[str, _blocks.BlockArray]]:
        """Reads small columns several at once, and a large one some rows at a time."""
        part, number = group
        metadata = part.footer.row_group(number)
        rows, leaves = metadata.num_rows, _leaf_bytes(metadata, _widths(part))
        small: list[list[_FileColumn]] = []
        room = -1
        for column in self._held(part):
            size = max(
                self._decoded_bytes(column, rows, leaves), sum(leaves[i] for i in column.leaves)
            )
            if size > PIECE_BYTES:
                file = part.parsed(source, pre_buffer=False, buffer_size=PIECE_BYTES // 2)
                step = max(1, rows * PIECE_BYTES // size)
                batches = file.iter_batches(step, [number], [column.name], use_threads=False)
                yield _laid_out(column, batches, in_pieces=True)
                continue
            if size > room:
                small.append([])
                room = PIECE_BYTES
            small[-1].append(column)
            room -= size
        file = part.parsed(source, pre_buffer=self.folder.is_remote)
        for columns in small:
            _retries.check_stop()
            table = file.read_row_group(number, [each.name for each in columns], use_threads=False)
            yield from (_laid_out(column, [table], in_pieces=False) for column in columns)


def _laid_out(
    column: _FileColumn, tables: Iterable[Any], in_pieces: bool
) -> tuple[str, _blocks.BlockArray]:
    def pieces() -> Iterator[tuple[pa.Field, pa.Array]]:
        for table in tables:
            _retries.check_stop()
            array = _columns.one_array(table.column(column.name))
            if column.is_legacy:
                _calendar.require_modern(array)
            yield table.schema.field(column.name), array

    own = column.decoder
    with in_column(own.field.name):
        laid = (
            _convert.joined(own, pieces()) if in_pieces else _convert.column(own, *next(pieces()))
        )
    return own.field.name, laid


def _leaves(part: TableFile) -> dict[str, list[int]]:
    """Returns the numbers of each column's leaves."""
    leaves: dict[str, list[int]] = {}
    for i, path in enumerate(part.parsed().reader.column_paths):
        leaves.setdefault(path[0], []).append(i)
    return leaves


def _widths(part: TableFile) -> list[int]:
    """Returns the bytes of each leaf's decoded values, or 0 if those vary."""
    widths = []
    for leaf in map(part.footer.schema.column, range(part.footer.num_columns)):
        narrow = re.match(r"U?INT_(\d+)", leaf.converted_type)
        width = int(narrow[1]) // 8 if narrow else _WIDTHS.get(leaf.physical_type, leaf.length)
        widths.append(max(0, width))
    return widths


def _leaf_bytes(group: Any, widths: list[int]) -> list[int]:
    """Returns what each leaf counts for in a window. Stored states depend on it, here and in Java."""
    chunks = map(group.column, range(len(widths)))
    return [
        chunk.num_values * width or chunk.total_uncompressed_size
        for chunk, width in zip(chunks, widths, strict=True)
    ]


def _fixed_row_bytes(decoder: ColumnDecoder) -> int | None:
    spec = decoder.field.spec
    if spec is None or spec.kind != "fixed" or spec.dtype is None or spec.shape is None:
        return None
    return math.prod(length or 0 for length in spec.shape) * spec.dtype.itemsize


def _is_compact(chunk: Any) -> bool:
    return chunk.physical_type == "BYTE_ARRAY" and not _COMPACT.isdisjoint(chunk.encodings)
