"""A Delta table's files at one version.

The log is replayed here, since the deltalake package refuses any table that has a user-defined type,
and so every table of tensors.
"""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from spark_tensor._storage import (
    _block_index,
    _folders,
    _footers,
    _parquet,
    _retries,
)
from spark_tensor._storage._delta_schema import DeltaSchema
from spark_tensor._storage._folders import File, Folder
from spark_tensor._storage._request import Request
from spark_tensor._tensor._errors import TensorError

LOG = "_delta_log"
_LOG_FILE = re.compile(
    rf"{LOG}/(\d{{20}})\.(json|checkpoint(\.\d+\.(\d+)|\.[-\w]+)?\.(json|parquet))"
)
_ACTIONS = ["add.path", "add.size", "add.partitionValues", "add.deletionVector"]
_ACTIONS += ["metaData", "protocol", "sidecar.path"]
_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint"}
_FEATURES |= {"vacuumProtocolCheck", "typeWidening", "variantType", "variantShredding"}
_THROUGH_SPARK = "Read it with Spark, and make a snapshot of that."


def of_log(folder: Folder, log: list[File], request: Request) -> _parquet.RowGroups:
    wanted = request.version if request.revision is None else int(request.revision_words(1)[0])
    version, names = _replay_order(folder, log, wanted)
    adds: dict[str, Any] = {}
    latest: dict[str, Any] = {}
    for actions in _retries.in_parallel(lambda name: list(_actions(folder, name)), names, 16):
        # A commit removes and adds one path to change its deletion vector.
        for kind, action in sorted(actions, key=lambda pair: pair[0] != "remove"):
            if kind == "add":
                adds[unquote(action["path"])] = action
            elif kind == "remove":
                adds.pop(unquote(action["path"]), None)
            else:
                latest[kind] = action
    if not latest.keys() >= {"protocol", "metaData"}:
        raise _refusal(folder, "has no protocol or metadata in its log", "Copy it again.")
    table = latest["metaData"]
    _check(folder, latest["protocol"], adds)
    schema = DeltaSchema(folder, table)
    types = schema.types()

    def partition(path: str, names: list[str]) -> dict[str, pa.Scalar]:
        texts = dict(adds[path]["partitionValues"] or {})
        return {n: _value(folder, texts.get(schema.stored(n)), n, types[n]) for n in names}

    paths = sorted(adds)
    if request.filter is not None and table["partitionColumns"]:
        facts = [partition(path, table["partitionColumns"]) for path in paths]
        paths = list(itertools.compress(paths, request.filter.may_match(types, facts)))
    files = _retries.in_parallel(lambda path: _file(folder, path, adds[path]["size"]), paths)
    footers = _footers.read(folder, files, with_heads=False)

    def select(columns: list[str] | None) -> _parquet.RowGroups:
        keys = [name for name in table["partitionColumns"] if columns is None or name in columns]
        parts = [
            p._replace(
                values={schema.stored(n): v for n, v in partition(p.file.name, keys).items()}
            )
            for p in footers
        ]
        index = schema.row_groups(parts, columns)
        index.kind, index.version = f"a Delta table at version {version}", version
        index.identity = _block_index.digest(f"{table['id']} {version}".encode())
        index.select, index.revision = select, str(version)
        return index

    return select(request.columns)


def _replay_order(folder: Folder, log: list[File], version: int | None) -> tuple[int, list[str]]:
    """Returns the version, and the parts of the last whole checkpoint and the commits after it."""
    commits: dict[int, str] = {}
    checkpoints: dict[tuple[int, int, str], list[str]] = {}
    for found in filter(None, (_LOG_FILE.fullmatch(file.name) for file in log)):
        if found[2] == "json":
            commits[int(found[1])] = found[0]
        else:
            key = int(found[1]), int(found[4] or 1), "" if found[4] else found[0]
            checkpoints.setdefault(key, []).append(found[0])
    whole = {key[0]: names for key, names in checkpoints.items() if len(names) == key[1]}
    newest = max([*commits, *whole], default=0)
    version = newest if version is None else version
    base = max((each for each in whole if each <= version), default=-1)
    later = range(base + 1, version + 1)
    if version > newest or any(each not in commits for each in later):
        problem = f"has no whole log for version {version}"
        raise _refusal(folder, problem, f"Its newest is {newest}, and old ones expire.")
    return version, [*whole.get(base, ()), *(commits[each] for each in later)]


def _actions(folder: Folder, name: str) -> Iterator[tuple[str, Any]]:
    with folder.naming(name):
        contents = folder.read(name)
        if name.endswith(".parquet"):
            rows = pq.ParquetFile(contents).read(_ACTIONS).to_pylist()
        else:
            try:
                rows = [json.loads(line) for line in bytes(contents).splitlines() if line.strip()]
            except ValueError as failure:
                raise TensorError("It is no JSON, or is cut off. Copy it again.") from failure
    for kind, action in (pair for row in rows for pair in row.items() if pair[1] is not None):
        if kind == "sidecar":
            yield from _actions(folder, f"{LOG}/_sidecars/{unquote(action['path']).split('/')[-1]}")
        elif kind != "remove" or ".checkpoint." not in name:  # Those are for VACUUM alone.
            yield kind, action


def _check(folder: Folder, protocol: Any, adds: Mapping[str, Any]) -> None:
    features = {each.removesuffix("-preview") for each in protocol.get("readerFeatures") or ()}
    if protocol["minReaderVersion"] > 3 or features - _FEATURES:
        needs = sorted(features - _FEATURES) or f"reader version {protocol['minReaderVersion']}"
        raise _refusal(folder, f"needs {needs}", _THROUGH_SPARK)
    for path, add in adds.items():
        if add.get("deletionVector"):
            remedy = f"Run REORG TABLE … APPLY (PURGE). Or: {_THROUGH_SPARK}"
            raise _refusal(folder, f"has deletion vectors, as for {path}", remedy)
        if re.match(r"/|\w+:/|(.*/)?\.\./", path):
            raise _refusal(
                folder, f"has a file outside it, {path}, as a clone does", _THROUGH_SPARK
            )


def _file(folder: Folder, path: str, size: int) -> File:
    with folder.naming(path, "is missing, as after a VACUUM"):
        file = folder.file(path)
        if file.size != size:
            raise _folders.FileChanged(f"has {file.size} bytes, and {size} in the log")
        return file


def _value(folder: Folder, text: str | None, name: str, kind: pa.DataType) -> pa.Scalar:
    if not text:
        return pa.scalar(None, kind)
    if pa.types.is_timestamp(kind) and kind.tz and not text.endswith("Z"):
        problem = f'has times with no zone in its partition column "{name}"'
        raise _refusal(folder, problem, f"Leave it out of columns. Or: {_THROUGH_SPARK}")
    return pa.array([text]).cast(kind)[0]


def _refusal(folder: Folder, problem: str, remedy: str) -> TensorError:
    return TensorError(f"The Delta table {folder.where} {problem}. {remedy}")
