"""Parquet files with no log: a table with the columns of all its files, and of their folders."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_tensor._storage import _block_index, _classes, _convert, _footers, _matching, _partitions
from spark_tensor._storage._convert import ColumnDecoder
from spark_tensor._storage._folders import File, Folder
from spark_tensor._storage._footers import TableFile
from spark_tensor._storage._parquet import RowGroups
from spark_tensor._storage._request import Request
from spark_tensor._storage._row_filter import RowFilter
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._spec import TensorSpec

_UNITS = ["s", "ms", "us", "ns"]


class _Schema(NamedTuple):
    """A schema that some files share. `part` is the first of them."""

    part: TableFile
    arrow: pa.Schema
    fields: dict[str, pa.Field]
    in_spark: dict[str, Any]
    by_lower_case: dict[str, str]


def of_files(
    folder: Folder, files: list[File], request: Request, chosen: bool = False
) -> RowGroups:
    """Indexes Parquet files. Those `chosen` by a glob or a list may lie in any folders."""
    if request.revision is not None:
        files = _before_appends(folder, files, request)
    parts, schemas, partitions = _read(folder, files, request.filter, chosen)
    _require_common_column(folder, schemas)
    # A name that the first file has twice stays twice, and is refused if it is read.
    first = schemas[0]
    later = [name for name in _declared(schemas) | partitions if name not in first.fields]
    listing = [(part.file.name, part.file.size, part.checksum) for part in parts]

    def select(columns: list[str] | None) -> RowGroups:
        names = _block_index.chosen([*first.arrow.names, *later], columns)
        decoders = [
            _convert.decoder(pa.field(name, partitions[name].type))
            if name in partitions
            else _decoder(folder, schemas, name)
            for name in names
        ]
        index = RowGroups(folder, parts, decoders, _matching.by_name(names))
        sources = ((schema.part.file.name, schema.part.schema.classes) for schema in schemas)
        index.classes = _classes.agreed(folder.where, sources, names)
        index.kind, index.revision = "Parquet files", _revision(files)
        index.identity = _block_index.digest(json.dumps(listing).encode())
        index.names, index.select = [*first.arrow.names, *later], select
        return index

    return select(request.columns)


def _revision(files: list[File]) -> str:
    names = "\n".join(file.name for file in sorted(files))
    return f"{len(files)} {_block_index.digest(os.fsencode(names))}"


def _before_appends(folder: Folder, files: list[File], request: Request) -> list[File]:
    """Finds the files of an earlier revision. They are the oldest, or in a copy perhaps the first."""
    count = int(request.revision_words(2)[0])
    for ordered in (sorted(files, key=lambda file: file.modified), files):
        if _revision(ordered[:count]) == request.revision:
            return sorted(ordered[:count])
    raise TensorError(f"The {count} files that {folder.where} had then are not its oldest now.")


def _read(
    folder: Folder, files: list[File], row_filter: RowFilter | None, chosen: bool
) -> tuple[list[TableFile], list[_Schema], dict[str, pa.Array]]:
    """Reads the footers of the files that a filter may need. Returns those that have rows, with
    their schemas and every file's partition values.

    Only footers tell the columns' types, so the first choice of files is checked against those.
    """

    def partitioned(declared: Mapping[str, pa.DataType]) -> dict[str, pa.Array]:
        return _partitions.columns(folder.where, [f.name for f in files], declared, not chosen)

    def needed(declared: Mapping[str, pa.DataType], partitions: Mapping[str, pa.Array]) -> set[int]:
        if row_filter is None or not partitions:
            return set(range(len(files)))
        types = {**declared, **{name: each.type for name, each in partitions.items()}}
        facts = [{name: each[i] for name, each in partitions.items()} for i in range(len(files))]
        return set(np.flatnonzero(row_filter.may_match(types, facts, not declared)).tolist())

    footers: dict[int, TableFile] = {}
    missing = needed({}, partitioned({}) if row_filter else {}) or {0}
    while missing:
        numbers = sorted(missing)
        read = _footers.read(folder, [files[i] for i in numbers], with_heads=True)
        footers |= zip(numbers, read, strict=True)
        # Writers give a file with no rows any schema.
        used = [i for i in sorted(footers) if footers[i].footer.num_rows] or [min(footers)]
        schemas = _distinct_schemas(folder, [footers[i] for i in used])
        partitions = partitioned(_declared(schemas))
        missing = needed(_declared(schemas), partitions) - footers.keys()
    parts = [footers[i]._replace(values={n: v[i] for n, v in partitions.items()}) for i in used]
    return parts, schemas, partitions


def _declared(schemas: list[_Schema]) -> dict[str, pa.DataType]:
    declared: dict[str, pa.DataType] = {}
    for schema in schemas:
        for name, field in schema.fields.items():
            if name not in declared or pa.types.is_null(declared[name]):
                declared[name] = _convert.usual(field.type)
    return declared


def _distinct_schemas(folder: Folder, parts: list[TableFile]) -> list[_Schema]:
    found: dict[object, _Schema] = {}
    for part in parts:
        if part.schema not in found:
            fields = {field.name: field for field in part.schema.fields}
            arrow, lower = pa.schema(part.schema.fields), {n.lower(): n for n in fields}
            found[part.schema] = _Schema(part, arrow, fields, part.schema.in_spark, lower)
    return list(found.values())


def _require_common_column(folder: Folder, schemas: list[_Schema]) -> None:
    common = set(schemas[0].by_lower_case)
    for schema in schemas[1:]:
        common &= schema.by_lower_case.keys()
        if not common:
            raise TensorError(
                f"{schema.part.file.name} in {folder.where} has no column that all files before it "
                "have, so they are not one table. Choose the files with a glob or a list."
            )


def _decoder(folder: Folder, schemas: list[_Schema], name: str) -> ColumnDecoder:
    """Returns what reads a column in all files. It is null in those that lack it."""
    known, source = None, ""
    for schema in schemas:
        with folder.naming(schema.part.file.name):
            if name in schema.fields:
                found = _convert.decoder(schema.fields[name], schema.in_spark.get(name))
                known, source = known or found, source or schema.part.file.name
                _require_same(found, known, source)
                known = _without_conflict(known, found)
            elif other := schema.by_lower_case.get(name.lower()):
                raise TensorError(
                    f'Column "{name}" is spelt "{other}" here. Write the files with one schema, or '
                    "leave it out of columns."
                )
    assert known is not None
    return known


def _require_same(own: ColumnDecoder, other: ColumnDecoder, source: str) -> None:
    mine, theirs = own.field.spec, other.field.spec
    # The width of offsets and the unit of times are the writer's habit. Nulls have no type.
    kinds = {str(each.type).replace("large_", "") for each in (own, other)} - {"null"}
    kinds = {re.sub(r"^timestamp\[\w+", "timestamp[", kind) for kind in kinds}
    # Cells describe themselves. Other fixed tensors would be given the first file's shape.
    unlike = mine and mine.kind == "fixed" and mine != theirs and own.type != pa.large_binary()
    if len(kinds) > 1 or (mine and mine.kind) != (theirs and theirs.kind) or unlike:
        raise TensorError(
            f'Column "{own.field.name}" is {mine or own.type} here, and {theirs or other.type} '
            f"in {source}. Write the files with one schema, or leave it out of columns."
        )


def _without_conflict(known: ColumnDecoder, found: ColumnDecoder) -> ColumnDecoder:
    """Merges two files' decoders of a column. Specs may differ, since rows are checked anyway."""
    if pa.types.is_null(known.type):
        return found
    if pa.types.is_timestamp(known.type) and pa.types.is_timestamp(found.type):
        return max(known, found, key=lambda each: _UNITS.index(each.type.unit))
    spec, other = known.field.spec, found.field.spec
    if spec is None or other is None or spec == other:
        return known
    dtype = spec.dtype if other.dtype is not None and spec.dtype == other.dtype else None
    return _convert.of_cells(known.field.name, TensorSpec(spec.kind, dtype))
