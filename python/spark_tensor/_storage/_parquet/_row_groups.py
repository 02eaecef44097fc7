"""Parquet files, of which each row group is a block."""

import functools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from spark_tensor._block import _blocks
from spark_tensor._storage import _block_index, _convert, _nested_arrays, _row_sets
from spark_tensor._storage._cache import Fetched, with_checksum
from spark_tensor._storage._convert import ColumnDecoder
from spark_tensor._storage._files import _retries
from spark_tensor._storage._files._folders import Folder
from spark_tensor._storage._parquet import _cell_pages, _matching, _row_group_decoding, _statistics
from spark_tensor._storage._parquet._file_schema import FileSchema
from spark_tensor._storage._parquet._footer_parser import RowGroup
from spark_tensor._storage._parquet._footers import TableFile
from spark_tensor._storage._parquet._matching import FileColumn, Source
from spark_tensor._storage._parquet._text_samples import TextSamples
from spark_tensor._storage._row_filter import Facts
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

if TYPE_CHECKING:
    from pyroaring import BitMap

# Spark and table formats put a UUID in a file's name, and never write other rows under it. Any other
# file may be rewritten in place, which would change mapped rows in the middle of an epoch.
_WRITTEN_ONCE = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class _Block(NamedTuple):
    part: TableFile
    group: RowGroup
    columns: dict[str, FileColumn]
    """Those that are read from the file, by their names in the table."""


class RowGroups(_block_index.BlockIndex):
    def __init__(
        self,
        folder: Folder,
        parts: list[TableFile],
        decoders: Sequence[ColumnDecoder],
        sources: Sequence[Source],
    ) -> None:
        """Takes how to read each column as the table has it, and where the files have it."""
        self.folder = folder
        self.fields = [each.field for each in decoders]
        self.types = [each.type for each in decoders]
        self._wanted = list(zip(decoders, sources, strict=True))
        described = [(decoder.field, decoder.type, source) for decoder, source in self._wanted]
        self._columns = _block_index.digest(str(described).encode())
        self._matches: dict[
            tuple[FileSchema, tuple[str, ...]], tuple[str, dict[str, FileColumn]]
        ] = {}
        self._blocks = [
            _Block(part, group, self._match(part)) for part in parts for group in part.groups
        ]
        self.rows = np.array([each.group.rows for each in self._blocks], np.int64)
        self.sizes = np.array([1 + sum(each.group.leaf_bytes) for each in self._blocks], np.int64)
        self._samples = TextSamples(folder)
        self._row_bytes = self._sampled_row_bytes()
        self.footprints = self._footprints()
        self.kept = dict(self._undeleted())

    def _match(self, part: TableFile) -> dict[str, FileColumn]:
        """Returns the columns that are read from a file. A partition's value comes before the file's."""
        key = part.schema, tuple(part.values)
        if key not in self._matches:
            wanted = [pair for pair in self._wanted if pair[1].name not in part.values]
            with self.folder.naming(part.file.name):
                self._matches[key] = part.file.name, _matching.find(part.schema, wanted)
        return self._matches[key][1]

    def file_classes(self) -> list[tuple[str, dict[str, list[str]]]]:
        """Returns the class names that the files give the columns, with one file of each schema."""
        return [
            (
                file,
                {
                    n: schema.classes[c.field.name]
                    for n, c in columns.items()
                    if c.field.name in schema.classes
                },
            )
            for (schema, _), (file, columns) in self._matches.items()
        ]

    def _undeleted(self) -> "Iterator[tuple[int, BitMap]]":
        """Cuts each file's deleted rows by its row groups."""
        last, first = None, 0
        for index, (part, group, _) in enumerate(self._blocks):
            if part.deleted:
                if part is not last and part.deleted.max() >= part.footer.num_rows:
                    raise TensorError(
                        f"{part.file.name} in {self.folder.where} has {part.footer.num_rows} rows, "
                        f"and the table deletes its row {part.deleted.max()}. Copy the table again."
                    )
                first, last = first if part is last else 0, part
                kept = _row_sets.without(part.deleted, first, group.rows)
                first += group.rows
                if kept is not None:
                    yield index, kept

    def _footprints(self) -> Array:
        alike: dict[int, list[int]] = {}
        for index, block in enumerate(self._blocks):
            alike.setdefault(id(block.columns), []).append(index)
        framing = 1024 + (512 + 8 * self.rows) * len(self._wanted)
        found: Array = framing + self.rows * np.array(list(self._constant_bytes()), np.int64)
        for indices in alike.values():
            leaves = np.array([self._blocks[i].group.leaf_bytes for i in indices], np.int64)
            for column in self._blocks[indices[0]].columns.values():
                found[indices] += self._decoded_bytes(column, self.rows[indices], leaves)
        return found

    def _constant_bytes(self) -> Iterator[int]:
        """Yields the bytes that partition values and defaults take in a row of each block."""
        sizes: dict[int, int] = {}
        constants = [
            (decoder.field.name, source)
            for decoder, source in self._wanted
            if source.default is not None or any(source.name in keys for _, keys in self._matches)
        ]
        for part, _, columns in self._blocks:
            total = 0
            for name, source in constants:
                value = part.values.get(source.name, source.default)
                if value is not None and name not in columns:
                    if id(value) not in sizes:
                        sizes[id(value)] = pa.repeat(value, 1).nbytes
                    total += sizes[id(value)]
            yield total

    def _decoded_bytes(self, column: FileColumn, rows: Array, leaves: Array) -> Array:
        """Takes the rows of some blocks, and for each block the bytes of its leaves."""
        if (row := _fixed_row_bytes(column.decoder)) is not None:
            return rows * row
        sampled = np.ceil(rows * self._row_bytes.get(column.decoder.field.name, 0)).astype(np.int64)
        stored = leaves[:, column.leaves.start : column.leaves.stop].sum(1)
        return np.asarray(np.maximum(stored, sampled) * _widening(column))

    def _sampled_blocks(self) -> list[_Block]:
        count = len(self._blocks)
        return [self._blocks[i] for i in sorted({0, count // 2, count - 1})] if count else []

    def _sampled_row_bytes(self) -> dict[str, float]:
        """Measures a decoded row of each column of compact text, in the first, middle and last groups."""

        def sample(block: _Block) -> dict[str, tuple[int, int]]:
            varying = {
                name: column.leaves
                for name, column in block.columns.items()
                if _fixed_row_bytes(column.decoder) is None
            }
            found = self._samples.of(block.part, block.group, list(varying.values()))
            return {name: found[leaves] for name, leaves in varying.items() if leaves in found}

        totals: dict[str, tuple[int, int]] = {}
        for found in _retries.in_parallel(sample, self._sampled_blocks()):
            for name, (size, rows) in found.items():
                before = totals.get(name, (0, 0))
                totals[name] = before[0] + size, before[1] + rows
        return {name: size / rows for name, (size, rows) in totals.items()}

    @functools.cached_property
    def text_scale(self) -> int:
        def sizes(block: _Block) -> tuple[int, float]:
            part, group, _ = block
            growth = [
                max(0, size / rows * group.rows - sum(group.leaf_bytes[i] for i in leaves))
                for leaves, (size, rows) in self._samples.of(
                    part, group, part.schema.leaves
                ).items()
            ]
            return 1 + sum(group.leaf_bytes), sum(growth)

        stored, growth = np.sum([(1, 0), *_retries.in_parallel(sizes, self._sampled_blocks())], 0)
        return 1 << int(1 + growth / stored).bit_length() - 1

    def name(self, index: int) -> str:
        part, group, _ = self._blocks[index]
        return f"Row group {group.number} of {part.file.name}"

    def fingerprint(self, index: int) -> str:
        part, group, _ = self._blocks[index]
        return f"{part.checksum} {group.number}"

    def facts(self, index: int) -> Facts:
        part, group, columns = self._blocks[index]
        facts = {}
        for own, source in self._wanted:
            name, column = own.field.name, columns.get(own.field.name)
            if own.field.spec is not None or pa.types.is_nested(own.type):
                continue
            if column is None:
                value = part.values.get(source.name, source.default)
                facts[name] = pa.scalar(None, own.type) if value is None else value.cast(own.type)
            elif not column.is_legacy and len(column.leaves) == 1:
                with self.folder.naming(part.file.name):
                    chunk = part.footer.metadata().row_group(group.number).column(column.leaves[0])
                facts[name] = _statistics.of_chunk(chunk, own.type)
        return {name: fact for name, fact in facts.items() if fact is not None}

    def key(self, index: int) -> str:
        part, group, _ = self._blocks[index]
        file = f"{self.folder.origin} {part.file} {part.checksum}"
        return f"{file} {group.number} {self._columns} {part.values}"

    def fetch(self, index: int) -> Fetched:
        return self._fetch(index, {})

    def mappable_file(self, index: int) -> Path | None:
        if not self._mappable(index):
            return None
        file = self._blocks[index].part.file
        self.folder.require_unchanged(file)
        return Path(self.folder.where, file.name)

    def fetch_mapped(self, index: int, file: pa.Buffer) -> Fetched:
        found = {n: _cell_pages.mapped(file, each) for n, each in self._mappable(index).items()}
        return self._fetch(index, {name: each for name, each in found.items() if each})

    def _mappable(self, index: int) -> dict[str, _cell_pages.Chunk]:
        part, group, held = self._blocks[index]
        if self.folder.is_remote or not _WRITTEN_ONCE.search(Path(part.file.name).name):
            return {}
        chunks = {name: _cell_pages.chunk_of(part, group, each) for name, each in held.items()}
        return {name: each for name, each in chunks.items() if each and each.is_mappable}

    def _fetch(self, index: int, mapped: dict[str, _blocks.BlockArray]) -> Fetched:
        part, group, held = self._blocks[index]
        rows, leaves = np.array([group.rows]), np.array([group.leaf_bytes], np.int64)

        def size(column: FileColumn) -> int:
            stored = leaves[0, column.leaves].sum()
            return int(max(self._decoded_bytes(column, rows, leaves)[0], stored))

        rest = [(each, size(each)) for name, each in held.items() if name not in mapped]
        with self.folder.open(part.file) as file:
            decoded = mapped | dict(
                _row_group_decoding.decode(part, group, rest, file, self.folder.is_remote)
            )
        self.folder.require_unchanged(part.file)
        columns = {}
        for own, source in self._wanted:
            name, value = own.field.name, part.values.get(source.name, source.default)
            columns[name] = decoded.get(name) or _convert.constant(own, value, group.rows)
            if len(columns[name][0]) != group.rows:
                raise TensorError(
                    f'Column "{name}" has {len(columns[name][0])} rows, and the footer says '
                    f"{group.rows}. Write the file again."
                )
        return with_checksum(_blocks.to_parts(columns))


def _fixed_row_bytes(decoder: ColumnDecoder) -> int | None:
    spec = decoder.field.spec
    if spec is None or spec.kind != "fixed" or spec.dtype is None or spec.shape is None:
        return None
    return math.prod(length or 0 for length in spec.shape) * spec.dtype.itemsize


def _widening(column: FileColumn) -> int:
    """Returns how many times larger the table's numbers are than the file's, also inside lists."""
    stored, wanted = column.field.type, column.decoder.type
    while _nested_arrays.is_list(stored) and _nested_arrays.is_list(wanted):
        stored, wanted = stored.value_type, wanted.value_type
    if not all(pa.types.is_primitive(each) and each != pa.null() for each in (stored, wanted)):
        return 1
    return int(max(1, wanted.bit_width // max(8, stored.bit_width)))
