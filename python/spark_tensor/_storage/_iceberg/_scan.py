"""Lists the files of one snapshot with their deleted rows, and opens them as row groups."""

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from spark_tensor._storage import _block_index
from spark_tensor._storage._files._folders import File, FileChanged
from spark_tensor._storage._iceberg import _equality_deletes, _facts, _manifests, _position_deletes
from spark_tensor._storage._iceberg._buckets import Buckets
from spark_tensor._storage._iceberg._facts import ManifestFacts
from spark_tensor._storage._iceberg._manifests import Entry
from spark_tensor._storage._iceberg._metadata import IcebergTable
from spark_tensor._storage._iceberg._schema import IcebergSchema
from spark_tensor._storage._parquet import _footers, _row_groups
from spark_tensor._storage._parquet._footers import TableFile
from spark_tensor._storage._request import Request
from spark_tensor._storage._row_filter import BoundFilter, RowFilter
from spark_tensor._tensor import _columns
from spark_tensor._tensor._errors import TensorError

# The revision of a table that has no snapshot yet.
_NO_SNAPSHOT = "-1"


def of_table(
    table: IcebergTable, options: Mapping[str, Any] | None, request: Request
) -> _row_groups.RowGroups:
    _manifests.require_pyiceberg(table.location)

    def options_for(scheme: str, host: str) -> Mapping[str, Any]:
        given = options or {}
        return given if table.file_io is None else table.file_io.options(scheme, host, given)

    folder = Buckets(table.location, table.source, options_for)
    number = _snapshot_id(table, request)
    snapshot = None if number is None else table.snapshots[number]
    # As in Spark, a snapshot that is asked for has the columns that it had then.
    then = snapshot.get("schema-id") if snapshot and request.version is not None else None
    schema = IcebergSchema(table, table.schemas.get(then, table.schema))
    for name in _block_index.chosen(list(schema.fields), request.columns):
        schema.described(name)  # Refuses it before any file is read.
    if snapshot and snapshot.get("key-id"):
        raise table.refusal("is encrypted", _manifests.THROUGH_SPARK)
    files, deletes = _planned(table, folder, snapshot, schema, request.filter)
    parts = _opened(table, folder, schema, files, deletes)

    def select(columns: list[str] | None) -> _row_groups.RowGroups:
        chosen = map(schema.described, _block_index.chosen(list(schema.fields), columns))
        decoders, sources = zip(*chosen, strict=True)
        index = _row_groups.RowGroups(folder, parts, decoders, sources)
        at = "with no snapshot" if number is None else f"at snapshot {number}"
        index.kind, index.version = f"an Iceberg table {at}", number
        index.revision = _NO_SNAPSHOT if number is None else str(number)
        index.identity = _block_index.digest(f"{table.uuid} {index.revision}".encode())
        index.names, index.select, index.resolved = list(schema.fields), select, table
        return index

    return select(request.columns)


def _snapshot_id(table: IcebergTable, request: Request) -> int | None:
    number = table.current if request.version is None else request.version
    if request.revision == _NO_SNAPSHOT:
        return None
    if request.revision is not None:
        is_negative = request.revision.startswith("-")
        number = int(request.revision if is_negative else request.revision_words(1)[0])
    if number is not None and number not in table.snapshots:
        current = f"Its current one is {table.current}" if table.current else "It has none"
        raise table.refusal(f"has no snapshot {number}", f"{current}, and old ones expire.")
    return number


def _planned(
    table: IcebergTable,
    folder: Buckets,
    snapshot: Mapping[str, Any] | None,
    schema: IcebergSchema,
    row_filter: RowFilter | None,
) -> tuple[list[Entry], list[Entry]]:
    """Returns the data files that may have rows which pass, in order, and the delete files."""
    manifests = _manifests.listed(folder, snapshot) if snapshot else []
    bound = _bound(row_filter, schema)
    named = {n: f for n, f in schema.readable.items() if bound and f.name in bound.columns}
    facts = ManifestFacts(named, table.specs)
    if bound is not None:
        may_match = bound.may_match(list(map(facts.of_manifest, manifests)))
        pairs = zip(manifests, may_match, strict=True)
        manifests = [each for each, may in pairs if may or each.content != _manifests.DATA]
    ordered, deletes = [], []
    for place, entries in enumerate(_manifests.entries(folder, manifests, bound is not None)):
        for entry in entries:
            if entry.spec not in table.specs or len(table.specs[entry.spec]) != len(
                entry.partition
            ):
                problem = f"has no partition spec {entry.spec} that fits {entry.path}"
                raise table.refusal(problem, "Copy it again.")
            if entry.content != _manifests.DATA:
                deletes.append(entry)
            elif entry.rows:
                # Version 1 has no sequence numbers, and its writers list new manifests first.
                ordered.append(((entry.sequence or -place - 1, entry.path), entry))
    files = [entry for _, entry in sorted(ordered, key=lambda pair: pair[0])]
    if bound is not None and row_filter is not None:
        for number, column in named.items():
            if values := row_filter.allowed_values(column.name, list(schema.fields)):
                files = _facts.in_buckets(files, table.specs, number, column.type, values)
        files = list(itertools.compress(files, bound.may_match(list(map(facts.of_file, files)))))
    return files, deletes


def _bound(row_filter: RowFilter | None, schema: IcebergSchema) -> BoundFilter | None:
    """Returns None for a filter that does not fit the table, since the rows' filter reports that."""
    columns = {field.name: field for field in schema.readable.values()}

    def column(given: str) -> pa.Field:
        name = _columns.spelled(given, list(schema.fields))
        _columns.check_names([name], list(columns))
        return columns[name]

    with contextlib.suppress(TensorError):
        return None if row_filter is None else row_filter.bind(column)
    return None


def _opened(
    table: IcebergTable,
    folder: Buckets,
    schema: IcebergSchema,
    files: Sequence[Entry],
    deletes: Sequence[Entry],
) -> list[TableFile]:
    def found(entry: Entry) -> File:
        name = folder.name_of(entry.path)
        with folder.naming(name, _manifests.MISSING):
            _manifests.require_readable(entry)
            file = folder.file(name)
            if file.size != entry.size:
                raise FileChanged(f"has {file.size} bytes, and {entry.size} in its manifest")
            return file

    footers = _footers.read(folder, folder.map(found, files), with_heads=False)
    pairs = list(zip(files, footers, strict=True))
    for entry, part in pairs:
        if (rows := part.footer.num_rows) != entry.rows:
            with folder.naming(part.file.name):
                raise FileChanged(f"has {rows} rows, and {entry.rows} in its manifest")
    by_position = [each for each in deletes if each.content == _manifests.POSITION_DELETES]
    by_value = [each for each in deletes if each.content == _manifests.EQUALITY_DELETES]
    deleted = _position_deletes.deleted_rows(folder, files, by_position)
    for path, own in _equality_deletes.deleted_rows(table, folder, pairs, by_value):
        deleted[path] = deleted[path] | own if path in deleted else own
    return [
        part._replace(values=schema.partition_values(entry), deleted=deleted.get(entry.path))
        for entry, part in pairs
    ]
