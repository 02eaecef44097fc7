"""Tells what a folder holds."""

import contextlib
import json
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath
from typing import Any

from spark_tensor._sources import _delta, _hugging_face, _parquet, _remote, _snapshot
from spark_tensor._sources._catalog import Catalog
from spark_tensor._sources._folders import File, Folder
from spark_tensor._tensor._errors import TensorError

_PARQUET = (".parquet", ".parq", ".pq")
# Spark skips these names, but for a partition column that starts with an underscore.
_HIDDEN = re.compile(r"(^|/)(\.|_[^/=]*(/|$))")
# Only these tables' own logs tell which of their files count.
_OTHER_TABLES = {
    r"metadata/.*\.metadata\.json": "an Iceberg table",
    r"\.hoodie/": "a Hudi table",
    r"_spark_metadata/": "the output of a stream",
}


def catalog_at(
    path: str, options: Mapping[str, Any] | None, columns: list[str] | None, version: int | None
) -> Catalog:
    folder = _remote.folder_at(path, options)
    manifest = folder.text(_snapshot.MANIFEST)
    with folder.naming("The listing"):
        log = [] if manifest is not None else folder.files(_delta.LOG)
    if log:
        return _delta.of_log(folder, log, columns, version)
    if version is not None:
        raise TensorError(
            f"{folder.where} is no Delta table, so it has no versions. Remove version."
        )
    if manifest is not None:
        return _snapshot.Snapshot(folder, manifest, columns)
    with folder.naming("The listing"):
        files = folder.files()
    names = {file.name for file in files}
    if _hugging_face.STATE in names and "dataset_info.json" in names:
        return _hugging_face.Saved(folder, folder.text(_hugging_face.STATE) or b"", columns)
    _refuse_others(folder, names)
    if not files:
        parent, _, name = folder.where.rpartition("/")
        around = _remote.folder_at(parent or "/", options)
        with contextlib.suppress(OSError, TensorError):
            local = folder.local("")
            files = [] if local is not None and local.is_dir() else [around.file(name)]
        if files:
            return _parquet.of_files(around, files, columns)
    _refuse_part_of_table(folder, options)
    _refuse_stale_files(folder, names)
    return _parquet.of_files(folder, _parquet_files(folder, files), columns)


def _refuse_part_of_table(folder: Folder, options: Mapping[str, Any] | None) -> None:
    """The partition folder of a table with a log also holds the files that were removed from it."""
    inside = re.fullmatch(r"(.+?)((/data)?(/[^/]+=[^/]*)*)", folder.where)
    if inside is None or not inside[2]:
        return
    for root in {inside[1], inside[1] + (inside[3] or "")} - {folder.where}:
        table = _remote.folder_at(root, options)
        for log in (_delta.LOG, ".hoodie", "_spark_metadata", "metadata"):
            with contextlib.suppress(OSError):  # The credentials may be for the folder alone.
                if any(
                    log != "metadata" or f.name.endswith(".metadata.json") for f in table.files(log)
                ):
                    raise TensorError(
                        f"{folder.where} is part of the table {root}, of whose files only its log "
                        "tells which count. Open the table, or make a snapshot of this part."
                    )


def _refuse_stale_files(folder: Folder, names: set[str]) -> None:
    """Databricks leaves the files of replaced and failed writes, beside markers that say so."""
    for marker in filter(
        None, (re.fullmatch(r"(.*/|)_(started|committed)_(\w+)", n) for n in names)
    ):
        where, kind, write = marker.groups()
        if kind == "committed":
            text = (folder.text(marker[0]) or b"").decode(errors="replace")
            removed = re.findall(
                r'"([^"]+)"', "".join(re.findall(r'"removed"\s*:\s*\[(.*?)]', text))
            )
            stale = [where + name for name in removed if where + name in names]
        else:
            ended = f"{where}_committed_{write}" in names
            stale = (
                [] if ended else [n for n in names if n.startswith(where) and f"-tid-{write}-" in n]
            )
        if stale:
            raise TensorError(
                f"{folder.where} holds {stale[0]}, from a write that was replaced or has not ended. "
                "Run VACUUM on it, or read it with Spark and make a snapshot."
            )


def _refuse_others(folder: Folder, names: set[str]) -> None:
    if "dataset_dict.json" in names:
        splits = json.loads(folder.text("dataset_dict.json") or "{}").get("splits")
        raise TensorError(f"{folder.where} holds the splits {splits}. Open the folder of one.")
    for pattern, what in _OTHER_TABLES.items():
        if any(map(re.compile(pattern).match, names)):
            raise TensorError(f"{folder.where} is {what}. Read it with Spark, and make a snapshot.")


def _magic(folder: Folder, file: File) -> bytes:
    with folder.naming(file.name), folder.open(file) as source:
        return bytes(source.read_buffer(4))


def _parquet_files(folder: Folder, files: list[File]) -> list[File]:
    visible = [file for file in files if not _HIDDEN.search(file.name)]
    # Some writers use other extensions, or none. One file answers for all of an extension.
    kinds = {file: PurePosixPath(file.name).suffix.lower() or file.name for file in visible}
    samples = {kind: file for file, kind in kinds.items() if kind not in _PARQUET and file.size}
    with ThreadPoolExecutor(32, "spark-tensor-open") as pool:
        magics = dict(
            zip(samples, pool.map(lambda f: _magic(folder, f), samples.values()), strict=True)
        )
    found = [f for f, kind in kinds.items() if kind in _PARQUET or magics.get(kind) == b"PAR1"]
    if not found and any(file.name.startswith("_blocks/") for file in files):
        raise TensorError(
            f"{folder.where} has blocks and no {_snapshot.MANIFEST}: its job is still running, or has "
            "failed. Wait for it, or write the snapshot again."
        )
    if not found:
        holds = f"holds only files such as {files[0].name}" if files else "is missing or empty"
        raise TensorError(
            f"{folder.where} {holds}. Give a snapshot, Parquet files, a Delta table, or a folder "
            "from save_to_disk."
        )
    return found
