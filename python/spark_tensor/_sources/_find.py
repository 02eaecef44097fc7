"""Tells what a folder holds."""

import json
import re
from collections.abc import Mapping
from typing import Any

from spark_tensor._sources import _delta, _hugging_face, _parquet, _remote, _snapshot
from spark_tensor._sources._catalog import Catalog
from spark_tensor._sources._folders import File, Folder
from spark_tensor._tensor._errors import TensorError

# Hive gives its files no extension.
_PARQUET = re.compile(r"(.*/)?([^/]*\.(parquet|parq|pq)|\d+_\d+(_copy_\d+)?)", re.IGNORECASE)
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
    if not files and _PARQUET.fullmatch(folder.where):
        parent, _, name = folder.where.rpartition("/")
        folder = _remote.folder_at(parent or "/", options)
        with folder.naming(name, "does not exist"):
            return _parquet.of_files(folder, [folder.file(name)], columns)
    return _parquet.of_files(folder, _parquet_files(folder, files), columns)


def _refuse_others(folder: Folder, names: set[str]) -> None:
    if "dataset_dict.json" in names:
        splits = json.loads(folder.text("dataset_dict.json") or "{}").get("splits")
        raise TensorError(f"{folder.where} holds the splits {splits}. Open the folder of one.")
    for pattern, what in _OTHER_TABLES.items():
        if any(map(re.compile(pattern).match, names)):
            raise TensorError(f"{folder.where} is {what}. Read it with Spark, and make a snapshot.")


def _parquet_files(folder: Folder, files: list[File]) -> list[File]:
    found = [f for f in files if _PARQUET.fullmatch(f.name) and not _HIDDEN.search(f.name)]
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
