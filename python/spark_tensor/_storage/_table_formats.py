"""Tells which format a path holds, and opens its index. A new format gets a branch here."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from spark_tensor._storage import _hugging_face, _snapshot
from spark_tensor._storage._block_index import BlockIndex
from spark_tensor._storage._delta import _delta_table, _unity
from spark_tensor._storage._files import _globs, _lone_files, _remote, _retries
from spark_tensor._storage._files._folders import File, Folder
from spark_tensor._storage._files._http import PARQUET
from spark_tensor._storage._iceberg import _metadata, _scan
from spark_tensor._storage._iceberg._metadata import IcebergTable
from spark_tensor._storage._parquet_folder import _folder_checks, _parquet_files
from spark_tensor._storage._request import Request
from spark_tensor._tensor._errors import TensorError

# Spark skips these names, but for a partition column that starts with an underscore.
_HIDDEN = re.compile(r"(^|/)(\.|_[^/=]*(/|$))")


def open_index(
    path: str | Sequence[str] | IcebergTable,
    options: Mapping[str, Any] | None,
    request: Request,
) -> BlockIndex:
    if isinstance(path, IcebergTable):
        return _scan.of_table(path, options, request)
    if not isinstance(path, str):
        _refuse_version("A list of files", request.version)
        return _parquet_files.of_files(*_globs.listed(path, options), request, chosen=True)
    if _unity.is_address(path):
        return _of_unity_table(_unity.table_at(path, options or {}), request)
    return _of_path(_remote.folder_at(path, options), options, request)


def _of_unity_table(table: _unity.Table, request: Request) -> BlockIndex:
    folder = table.folder
    if not table.is_delta:
        return _of_path(folder, None, request)
    with folder.naming("The listing"):
        log = folder.files(_delta_table.LOG)
    if not log:
        raise TensorError(
            f"The catalog has a Delta table at {folder.where}, where there is no {_delta_table.LOG}. "
            "Check that this machine sees the same storage as the table's writers."
        )
    return _delta_table.of_log(folder, log, request, table.ratified)


def _of_path(folder: Folder, options: Mapping[str, Any] | None, request: Request) -> BlockIndex:
    if _metadata.is_file(folder.name) and (parent := folder.parent()) is not None:
        return _scan.of_table(_metadata.of_file(parent, folder.name), options, request)
    found = _lone_files.or_else(folder, _manifest_or_log)
    if isinstance(found, _lone_files.LoneFile):
        _refuse_version(folder.where, request.version)
        return _parquet_files.of_files(found.parent, [found.file], request)
    manifest, log = found
    if log:
        return _delta_table.of_log(folder, log, request)
    if manifest is not None:
        _refuse_version(folder.where, request.version)
        return _snapshot.Snapshot(folder, manifest, request)
    with folder.naming("The listing"):
        files = folder.files("" if request.version is None else _metadata.FOLDER)
    names = {file.name for file in files}
    if _metadata.is_among(names):
        return _scan.of_table(_metadata.of_folder(folder, names), options, request)
    _refuse_version(folder.where, request.version)
    if _hugging_face.STATE in names and _hugging_face.INFO in names:
        return _hugging_face.HuggingFaceFolder(
            folder, folder.text(_hugging_face.STATE) or b"", request.columns
        )
    _folder_checks.refuse_other_tables(folder, names)
    if not files and (parent := folder.parent()) is not None:
        with parent.naming(folder.name), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            files = [parent.file(folder.name)]
        if files:
            return _parquet_files.of_files(parent, files, request)
        if _globs.is_glob(folder.where):
            return _of_glob(folder, request)
    parquet = _only_parquet(folder, files, names)
    if not parquet:
        raise _nothing_in(folder, files)
    _folder_checks.refuse_splits(folder, [file.name for file in parquet])
    return _parquet_files.of_files(folder, parquet, request)


def _manifest_or_log(folder: Folder) -> tuple[bytes | None, list[File]]:
    """Returns a snapshot's manifest, or else the files of a Delta table's log."""
    try:
        manifest = folder.text(_snapshot.MANIFEST)
    except TensorError as failure:
        # S3 denies a missing file to those who may list only a part of the bucket.
        if not _lone_files.is_denial(failure):
            raise
        try:
            is_there = _snapshot.MANIFEST in folder.entries()
        except (OSError, _retries.RetriesExhausted):
            raise failure from failure.__cause__
        if is_there:
            raise
        manifest = None
    with folder.naming("The listing"):
        return manifest, [] if manifest is not None else folder.files(_delta_table.LOG)


def _refuse_version(what: str, version: int | None) -> None:
    if version is not None:
        raise TensorError(
            f"{what} is no Delta or Iceberg table, so it has no versions. Remove version."
        )


def _of_glob(pattern: Folder, request: Request) -> BlockIndex:
    with pattern.naming("The listing"):
        root, files, seen = _globs.expand(pattern)
    found = _only_parquet(root, files, seen)
    if not found:
        raise TensorError(
            f"{pattern.where} is missing or empty, and as a glob it matches no Parquet file. Check "
            f"it against the names in {root.where}."
        )
    return _parquet_files.of_files(root, found, request, chosen=True)


def _only_parquet(folder: Folder, files: list[File], seen: set[str]) -> list[File]:
    """Returns those that are Parquet, unless they are not the rows of one table."""

    def is_parquet(file: File) -> bool:
        with folder.naming(file.name), folder.open(file) as source:
            return bytes(source.read_buffer(4)) == b"PAR1"

    visible = [file for file in files if not _HIDDEN.search(file.name)]
    # Some writers use other extensions, or none. One file answers for all of an extension.
    kinds = {file: os.path.splitext(file.name)[1].lower() or file.name for file in visible}
    samples = {kind: file for file, kind in kinds.items() if kind not in PARQUET and file.size}
    sampled = dict(zip(samples, folder.map(is_parquet, samples.values()), strict=True))
    found = [file for file, kind in kinds.items() if kind in PARQUET or sampled.get(kind)]
    names = dict.fromkeys(file.name for file in found)
    _folder_checks.refuse_part_of_table(folder, seen, names)
    _folder_checks.refuse_stale_files(folder, seen, names)
    _folder_checks.refuse_copies(folder, [file.name for file in visible], names)
    _folder_checks.refuse_placeholders(folder, seen, found)
    return found


def _nothing_in(folder: Folder, files: list[File]) -> TensorError:
    if any(file.name.startswith("_blocks/") for file in files):
        return TensorError(
            f"{folder.where} has blocks and no {_snapshot.MANIFEST}: its job is still running, or has "
            "failed. Wait for it, or write the snapshot again."
        )
    holds = f"holds only files such as {files[0].name}" if files else "is missing or empty"
    return TensorError(
        f"{folder.where} {holds}. Give a snapshot, Parquet files, a Delta or Iceberg table, or a "
        "folder from save_to_disk."
    )
