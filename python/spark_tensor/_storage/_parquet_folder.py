"""Parquet files with no log: a table with the columns of all its files, and of their folders."""

import json
import re
from typing import Any, NamedTuple

import pyarrow as pa

from spark_tensor._storage import _block_index, _classes, _convert, _footers, _partitions
from spark_tensor._storage._convert import ColumnDecoder
from spark_tensor._storage._folders import File, Folder
from spark_tensor._storage._footers import TableFile
from spark_tensor._storage._parquet import RowGroups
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
    folder: Folder, files: list[File], columns: list[str] | None, chosen: bool = False
) -> RowGroups:
    """Indexes Parquet files. Those `chosen` by a glob or a list may lie in any folders."""
    parts = _footers.read(folder, files, with_heads=True)
    # Writers give a file with no rows any schema.
    used = [i for i, part in enumerate(parts) if part.footer.num_rows] or [0]
    schemas = _distinct_schemas(folder, [parts[i] for i in used])
    declared: dict[str, pa.DataType] = {}
    for schema in schemas:
        for name, field in schema.fields.items():
            if name not in declared or pa.types.is_null(declared[name]):
                declared[name] = _convert.usual(field.type)
    _require_common_column(folder, schemas)
    partitions = _partitions.columns(folder.where, [f.name for f in files], declared, not chosen)
    parts = [parts[i]._replace(values={n: all_[i] for n, all_ in partitions.items()}) for i in used]
    # A name that the first file has twice stays twice, and is refused if it is read.
    first = schemas[0]
    later = [name for name in declared | partitions if name not in first.fields]
    names = _block_index.chosen([*first.arrow.names, *later], columns)
    decoders = [
        _convert.decoder(pa.field(name, partitions[name].type))
        if name in partitions
        else _decoder(folder, schemas, name)
        for name in names
    ]
    index = RowGroups(folder, parts, decoders, dict(zip(names, names, strict=True)))
    sources = ((schema.part.file.name, schema.part.classes()) for schema in schemas)
    index.classes = _classes.agreed(folder.where, sources, names)
    listing = [(part.file.name, part.file.size, part.checksum) for part in parts]
    index.kind = "Parquet files"
    index.identity = _block_index.digest(json.dumps(listing).encode())
    return index


def _distinct_schemas(folder: Folder, parts: list[TableFile]) -> list[_Schema]:
    found: dict[tuple[bytes, ...], _Schema] = {}
    for part in parts:
        with folder.naming(part.file.name):
            arrow = part.parsed().schema_arrow
            key = (arrow.serialize().to_pybytes(), *(part.footer.metadata or {}).values())
            if key not in found:
                fields = {field.name: field for field in arrow}
                in_spark = {each["name"]: each for each in part.spark_fields()}
                found[key] = _Schema(part, arrow, fields, in_spark, {n.lower(): n for n in fields})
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
