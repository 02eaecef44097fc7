"""Parquet files with no log: a table with the columns of all its files, and of their folders."""

import functools
import json
import os
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from spark_tensor._storage import _block_index, _convert
from spark_tensor._storage._files._folders import File, Folder
from spark_tensor._storage._parquet import _footers
from spark_tensor._storage._parquet._footers import TableFile
from spark_tensor._storage._parquet._matching import Source
from spark_tensor._storage._parquet._row_groups import RowGroups
from spark_tensor._storage._parquet_folder import _folder_checks, _subfolders
from spark_tensor._storage._parquet_folder._merged_schema import MergedSchema
from spark_tensor._storage._parquet_folder._partitions import Partitions
from spark_tensor._storage._request import Request
from spark_tensor._tensor._errors import TensorError


def of_files(
    folder: Folder, files: list[File], request: Request, chosen: bool = False
) -> RowGroups:
    """Indexes Parquet files. Those `chosen` by a glob or a list may lie in any folders."""
    files = _folder_checks.without_empty_files(folder, files)
    if request.revision is not None:
        files = _before_appends(folder, files, request)
    if not chosen:
        _subfolders.refuse_by_names(folder, [file.name for file in files])
    parts, schema, partitions = _read(folder, files, request)
    if not chosen:
        _subfolders.refuse_by_columns(folder, parts)
    schema.require_common_column()
    all_names = [*schema.names, *(name for name in partitions.types if name not in schema.sources)]
    listing = json.dumps([(part.file.name, part.file.size, part.checksum) for part in parts])
    identity = _block_index.digest(" ".join([listing, *map(str, partitions.offsets)]).encode())
    revision, own_values = _revision(files), functools.cache(partitions.own_values)

    def select(columns: list[str] | None) -> RowGroups:
        usual = [name for name in all_names if name not in schema.stray_indexes]
        names = _block_index.chosen(usual if columns is None else all_names, columns)
        decoders = [
            _convert.decoder(pa.field(name, partitions.types[name]))
            if name in partitions.types
            else schema.decoder(name)
            for name in names
        ]
        sources = [schema.sources.get(name, Source(name)) for name in names]
        index = RowGroups(folder, parts, decoders, sources)
        index.classes = schema.classes(names)
        index.kind, index.identity, index.revision = "Parquet files", identity, revision
        index.names, index.select, index.zone_offsets = all_names, select, partitions.offsets
        index.own_values, index.filter_rewrites = own_values, partitions.text_times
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
    folder: Folder, files: list[File], request: Request
) -> tuple[list[TableFile], MergedSchema, Partitions]:
    """Reads the footers of the files that a filter may need. Returns those that have rows, with
    their schema and every file's partition values.

    Only footers tell the columns' types, so the first choice of files is checked against those.
    """
    names, row_filter = [file.name for file in files], request.filter

    def partitioned(declared: Mapping[str, pa.DataType]) -> Partitions:
        return Partitions(folder.where, names, declared, request.partition_time_zone)

    def needed(declared: Mapping[str, pa.DataType], partitions: Partitions | None) -> set[int]:
        if row_filter is None or partitions is None or not partitions.types:
            return set(range(len(files)))
        types = {**declared, **partitions.types}
        own = row_filter.rewritten(partitions.text_times())
        passes = own.may_match(types, partitions.values, not declared)
        return set(np.flatnonzero(passes[partitions.of_files]).tolist())

    footers: dict[int, TableFile] = {}
    missing = needed({}, partitioned({}) if row_filter else None) or {0}
    while missing:
        numbers = sorted(missing)
        read = _footers.read(folder, [files[i] for i in numbers], with_heads=True)
        footers |= zip(numbers, read, strict=True)
        # Writers give a file with no rows any schema.
        used = [i for i in sorted(footers) if footers[i].footer.num_rows] or [min(footers)]
        schema = MergedSchema(folder, [footers[i] for i in used])
        declared = schema.types()
        partitions = partitioned(declared)
        missing = needed(declared, partitions) - footers.keys()
    parts = [footers[i]._replace(values=partitions.values[partitions.of_files[i]]) for i in used]
    return parts, schema, partitions
