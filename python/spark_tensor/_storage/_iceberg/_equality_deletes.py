"""Finds the rows that equality deletes remove, by reading the key columns of older data files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from spark_tensor._storage import _convert
from spark_tensor._storage._files import _retries
from spark_tensor._storage._iceberg import _manifests, _position_deletes, _types
from spark_tensor._storage._iceberg._buckets import Buckets
from spark_tensor._storage._iceberg._manifests import Entry
from spark_tensor._storage._iceberg._metadata import IcebergTable
from spark_tensor._storage._iceberg._schema import IcebergSchema, JsonField
from spark_tensor._storage._parquet import _matching
from spark_tensor._storage._parquet._footers import TableFile
from spark_tensor._tensor import _columns
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

if TYPE_CHECKING:
    from pyroaring import BitMap64

# The keys of about so many rows are compared at once.
_ROWS_AT_ONCE = 1 << 21


def deleted_rows(
    table: IcebergTable,
    folder: Buckets,
    files: Sequence[tuple[Entry, TableFile]],
    deletes: Sequence[Entry],
) -> "Iterator[tuple[str, BitMap64]]":
    """Yields paths of data files with deleted rows. A path may come once for each set of keys."""
    groups, partitions = defaultdict(list), defaultdict(list)
    for delete in deletes:
        is_global = all(field["transform"] == "void" for field in table.specs[delete.spec])
        groups[None if is_global else delete.scope, delete.equality_ids].append(delete)
    for file in files if deletes else ():
        partitions[file[0].scope].append(file)
    for (scope, ids), group in groups.items():
        newest = max(each.sequence for each in group)
        near = files if scope is None else partitions[scope]
        older = [file for file in near if file[0].sequence < newest]
        if older:
            oldest = min(entry.sequence for entry, _ in older)
            with folder.naming(folder.name_of(group[0].path)):
                keys = _Keys(table, folder, ids)
            yield from _matched(keys, older, [each for each in group if each.sequence > oldest])


def _matched(
    keys: "_Keys", files: Sequence[tuple[Entry, TableFile]], deletes: Sequence[Entry]
) -> "Iterator[tuple[str, BitMap64]]":
    deleted = _retries.in_parallel(keys.of_deletes, deletes, 16)
    sequences = np.repeat([each.sequence for each in deletes], [each.rows for each in deletes])
    # Each round hashes the deletes again, so it takes at least as many rows as they have.
    for some in _rounds(files, max(_ROWS_AT_ONCE, len(sequences))):
        stored = _retries.in_parallel(lambda file: keys.of_data(*file), some, 16)
        numbers = _numbered(pa.concat_tables([*deleted, *stored]))
        last_deleted = np.full(len(numbers), -1, np.int64)
        np.maximum.at(last_deleted, numbers[: len(sequences)], sequences.astype(np.int64))
        start = len(sequences)
        for entry, _ in some:
            own = last_deleted[numbers[start : start + entry.rows]]
            yield entry.path, _position_deletes.bitmap(np.flatnonzero(own > entry.sequence))
            start += entry.rows


def _rounds(
    files: Sequence[tuple[Entry, TableFile]], rows: int
) -> Iterator[Sequence[tuple[Entry, TableFile]]]:
    first = held = 0
    for end, (entry, _) in enumerate(files, 1):
        held += entry.rows
        if held >= rows or end == len(files):
            yield files[first:end]
            first, held = end, 0


def _numbered(keys: pa.Table) -> Array:
    """Gives equal rows one number, which is less than the number of rows. Null equals null."""

    def dense(values: Any) -> Array:
        encoded = pc.dictionary_encode(values, null_encoding="encode")
        return np.asarray(encoded.indices.to_numpy(), np.int64)

    numbers = dense(_columns.one_array(keys.column(0)))
    for column in keys.columns[1:]:
        numbers = dense(pa.array(numbers * len(keys) + dense(_columns.one_array(column))))
    return numbers


class _Keys:
    """Reads the fields that some deletes compare, all in the same types."""

    def __init__(self, table: IcebergTable, folder: Buckets, ids: Sequence[int]) -> None:
        self._folder = folder
        # A field that has been dropped still counts. Later schemas have the wider types.
        schemas = [table.schema, *(table.schemas[n] for n in sorted(table.schemas, reverse=True))]
        self._paths = [next(filter(None, (_path(s, n) for s in schemas)), []) for n in ids]
        kinds = [path[-1]["type"] if path else None for path in self._paths]
        if not ids or any(not isinstance(k, str) or k in ("float", "double") for k in kinds):
            raise TensorError(
                f"Its equality deletes are on the fields {list(ids)}, which cannot be compared "
                f"exactly. Run rewrite_data_files on the table. Or: {_manifests.THROUGH_SPARK}"
            )
        self._schemas = [IcebergSchema(table, [_only(path)]) for path in self._paths]
        large = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}
        self._types = [large.get(each, each) for each in map(_types.in_arrow, kinds)]

    def _table(self, columns: Sequence[Any]) -> pa.Table:
        typed = [each.cast(kind) for each, kind in zip(columns, self._types, strict=True)]
        return pa.table(typed, [str(n) for n in range(len(typed))])

    def of_deletes(self, delete: Entry) -> pa.Table:
        name = self._folder.name_of(delete.path)
        with self._folder.naming(name, _manifests.MISSING):
            _manifests.require_readable(delete)
            file = pq.ParquetFile(self._folder.read(name), page_checksum_verification=True)
            rows = file.read(use_threads=False).to_struct_array()
            if len(rows) != delete.rows:
                raise TensorError(f"It lacks some of its {delete.rows} deletes. Copy it again.")
            return self._table([_by_ids(rows, path) for path in self._paths])

    def of_data(self, entry: Entry, part: TableFile) -> pa.Table:
        columns = []
        with self._folder.naming(part.file.name), self._folder.open(part.file) as opened:
            file = part.footer.opened(opened, pre_buffer=self._folder.is_remote)
            for schema, path in zip(self._schemas, self._paths, strict=True):
                name = path[0]["name"]
                decoder, source = schema.described(name)
                value = schema.partition_values(entry).get(name)
                held = _matching.find(part.schema, [(decoder, source)] if value is None else [])
                if name not in held:
                    value = source.default if value is None else value
                    values = _convert.repeated(value, decoder.type, entry.rows)
                else:
                    read = file.reader.read_all(list(held[name].leaves), use_threads=False)
                    values, project = _columns.one_array(read.column(0)), held[name].project
                    values = values if project is None else project(values)
                columns.append(
                    pc.struct_field(values, [0] * (len(path) - 1)) if path[1:] else values
                )
            return self._table(columns)


def _path(fields: Sequence[JsonField], number: int) -> list[JsonField]:
    """Returns the structs around a field, and the field. It is empty if there is no such field."""
    for field in fields:
        inner = () if isinstance(field["type"], str) else field["type"].get("fields", ())
        if field["id"] == number:
            return [field]
        if rest := _path(inner, number):
            return [field, *rest]
    return []


def _only(path: Sequence[JsonField]) -> JsonField:
    """Returns the outermost field, with nothing in it but the others."""
    if not path[1:]:
        return path[0]
    return {**path[0], "type": {"type": "struct", "fields": [_only(path[1:])]}}


def _by_ids(values: Any, path: Sequence[JsonField]) -> Any:
    for field in path:
        ids = [int((each.metadata or {}).get(b"PARQUET:field_id", -1)) for each in values.type]
        if field["id"] not in ids:
            raise TensorError(f'It lacks "{field["name"]}", which it deletes by. Write it again.')
        values = pc.struct_field(values, [ids.index(field["id"])])
    return values
