"""A Delta table's files at one version.

The log is replayed here, since the deltalake package refuses any table that has a user-defined type,
and so every table of tensors.
"""

import contextlib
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
    _classes,
    _convert,
    _folders,
    _footers,
    _parquet,
    _retries,
)
from spark_tensor._storage._convert import ColumnDecoder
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
_TYPES = {
    "boolean": pa.bool_(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    "void": pa.null(),
    "variant": pa.null(),
}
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
    mapping = dict(table["configuration"] or {}).get("delta.columnMapping.mode", "none")
    _check(folder, latest["protocol"], mapping, adds)
    schema = {each["name"]: each for each in json.loads(table["schemaString"])["fields"]}

    def described(columns: list[str] | None) -> tuple[list[ColumnDecoder], dict[str, str]]:
        """Returns how to read some columns, and each one's name in the files."""
        decoders, stored = [], {}
        for name in _block_index.chosen(list(schema), columns):
            field = schema[name]
            if mapping != "none" and "physicalName" in json.dumps(field["type"]):
                problem = f'has column mapping inside the struct of column "{name}"'
                raise _refusal(folder, problem, f"Leave it out of columns. Or: {_THROUGH_SPARK}")
            stored[name] = (
                name if mapping == "none" else field["metadata"]["delta.columnMapping.physicalName"]
            )
            decoders.append(_convert.decoder(pa.field(name, _arrow_type(field["type"])), field))
        return decoders, stored

    def partition(path: str, columns: list[ColumnDecoder], stored: Mapping[str, str]) -> Any:
        texts = dict(adds[path]["partitionValues"] or {})
        keys = {
            stored[c.field.name]: c for c in columns if c.field.name in table["partitionColumns"]
        }
        return {key: _value(folder, texts.get(key), each) for key, each in keys.items()}

    paths = sorted(adds)
    if request.filter is not None and table["partitionColumns"]:
        keys, physical = described(table["partitionColumns"])
        types = {}
        for name, field in schema.items():
            with contextlib.suppress(TensorError):
                types[name] = _arrow_type(field["type"])
        facts = [
            dict(zip(physical, partition(path, keys, physical).values(), strict=True))
            for path in paths
        ]
        paths = list(itertools.compress(paths, request.filter.may_match(types, facts)))
    files = _retries.in_parallel(lambda path: _file(folder, path, adds[path]["size"]), paths)
    footers = _footers.read(folder, files, with_heads=False)

    def select(columns: list[str] | None) -> _parquet.RowGroups:
        decoders, stored = described(columns)
        parts = [p._replace(values=partition(p.file.name, decoders, stored)) for p in footers]
        index = _parquet.RowGroups(folder, parts, decoders, stored)
        logical = {physical: name for name, physical in stored.items()}
        sources = [("its log", _classes.in_spark(schema.values()))]
        for part in parts:
            found = part.classes()
            sources.append((part.file.name, {logical[n]: found[n] for n in found if n in logical}))
        index.classes = _classes.agreed(folder.where, sources, stored)
        index.kind, index.version = f"a Delta table at version {version}", version
        index.identity = _block_index.digest(f"{table['id']} {version}".encode())
        index.names, index.select, index.revision = list(schema), select, str(version)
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


def _check(folder: Folder, protocol: Any, mapping: str, adds: Mapping[str, Any]) -> None:
    features = {each.removesuffix("-preview") for each in protocol.get("readerFeatures") or ()}
    if protocol["minReaderVersion"] > 3 or features - _FEATURES:
        needs = sorted(features - _FEATURES) or f"reader version {protocol['minReaderVersion']}"
        raise _refusal(folder, f"needs {needs}", _THROUGH_SPARK)
    if mapping not in ("none", "name"):
        raise _refusal(folder, f"has column mapping by {mapping}", _THROUGH_SPARK)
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


def _value(folder: Folder, text: str | None, column: _convert.ColumnDecoder) -> pa.Scalar:
    kind = column.type
    if not text:
        return pa.scalar(None, kind)
    if pa.types.is_timestamp(kind) and kind.tz and not text.endswith("Z"):
        problem = f'has times with no zone in its partition column "{column.field.name}"'
        raise _refusal(folder, problem, f"Leave it out of columns. Or: {_THROUGH_SPARK}")
    return pa.array([text]).cast(kind)[0]


def _arrow_type(kind: Any) -> pa.DataType:
    if isinstance(kind, str):
        if decimal := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", kind):
            return pa.decimal128(int(decimal[1]), int(decimal[2]))
        if kind not in _TYPES:
            raise TensorError(f"A column has the type {kind}. Leave it out of columns.")
        return _TYPES[kind]
    if kind["type"] == "array":
        return pa.list_(_arrow_type(kind["elementType"]))
    if kind["type"] == "map":
        return pa.map_(_arrow_type(kind["keyType"]), _arrow_type(kind["valueType"]))
    if kind["type"] == "udt":
        return _arrow_type(kind["sqlType"])
    return pa.struct([(each["name"], _arrow_type(each["type"])) for each in kind["fields"]])


def _refusal(folder: Folder, problem: str, remedy: str) -> TensorError:
    return TensorError(f"The Delta table {folder.where} {problem}. {remedy}")
